include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tenon_Dialect : Dialect {
  let name = "tn";
  let cppNamespace = "::tenon";
  let summary = "Tensors with exact symbolic shapes";
  let description = [{
    Ops have value semantics, and neither broadcast nor promote. A scalar is a tensor of rank 0.

    A symbol is defined by an axis of a function's argument, or by a value of type
    `!tn.symbol<name>`. An op that mentions a symbol of the second kind, and does not have it in the
    type of a tensor operand, takes that value as a last operand. So MLIR sees every dependence.

    The examples write `f32[n, 4]` for `!tn.tensor<[n, 4], f32>`, and give result types only.
  }];
}

def Tensor : Type<CPred<"::llvm::isa<::tenon::TensorType>($_self)">, "tensor",
                  "::tenon::TensorType">;
def Token : Type<CPred<"::llvm::isa<::tenon::SymbolType>($_self)">, "symbol",
                 "::tenon::SymbolType">;
def TensorsThenSymbols : Variadic<AnyTypeOf<[Tensor, Token]>>;
def Symbols : Variadic<Token>;

class ValueAttr<string class_, string value, string summary>
    : Attr<CPred<"::llvm::isa<::tenon::" # class_ # ">($_self)">, summary> {
  let storageType = "::tenon::" # class_;
  let returnType = value;
  let convertFromStorage = "$_self.getValue()";
}
def Dims : ValueAttr<"DimsAttr", "::llvm::ArrayRef<::tenon::Dim>", "list of dims">;
def Condition : ValueAttr<"ConditionAttr", "::tenon::Condition", "condition on dims">;

def Function : StringBasedAttr<
    CPred<"::llvm::isa<::mlir::StringAttr>($_self) && "
          "::tenon::functionNamed(::llvm::cast<::mlir::StringAttr>($_self).getValue())">,
    "scalar function"> {
  let returnType = "::tenon::Function";
  let convertFromStorage = "*::tenon::functionNamed($_self.getValue())";
  let constBuilderCall = "$_builder.getStringAttr(::tenon::infoOf($0).name)";
}

class Tenon_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::tenon";
}
def Algorithm : Tenon_Enum<"Algorithm", "algorithm of a contraction", [
  I32EnumAttrCase<"Gemm", 0, "gemm">, I32EnumAttrCase<"Depthwise", 1, "depthwise">,
  I32EnumAttrCase<"Winograd2", 2, "winograd2">, I32EnumAttrCase<"Winograd4", 3, "winograd4">]>;
def OperandLayout : Tenon_Enum<"OperandLayout", "layout of a right operand", [
  I32EnumAttrCase<"Strided", 0, "strided">, I32EnumAttrCase<"Packed", 1, "packed">]>;
def Arithmetic : Tenon_Enum<"Arithmetic", "types of two operands and their sum", [
  I32EnumAttrCase<"F32", 0, "f32f32f32">, I32EnumAttrCase<"Int16", 1, "i16i16i32">,
  I32EnumAttrCase<"Int8", 2, "u8i8i32">]>;

def Number : TypedSignlessIntegerAttrBase<I64, "int64_t", "integer"> {
  let convertFromStorage = "$_self.getInt()";
}

// Traits.h says what each means.
class Tenon_Trait<string name> : NativeOpTrait<name> { let cppNamespace = "::tenon::traits"; }
def MovesData : Tenon_Trait<"MovesData">;
def View : TraitList<[MovesData, Tenon_Trait<"View">]>;
def Rearranges : TraitList<!listconcat(View.traits, [Tenon_Trait<"Rearranges">])>;
def Aliases : TraitList<!listconcat(Rearranges.traits, [Tenon_Trait<"Aliases">])>;
def StoredConstant : Tenon_Trait<"StoredConstant">;
def Literal : TraitList<[StoredConstant, Tenon_Trait<"Literal">]>;
def Contraction : Tenon_Trait<"Contraction">;
def ControlFlow : Tenon_Trait<"ControlFlow">;
def ScalarBody : Tenon_Trait<"ScalarBody">;

def Kernel : OpInterface<"Kernel"> {
  let cppNamespace = "::tenon";
  let description = [{
    An op that a back end runs as one step, once fusion is done. Its one result is in memory.
  }];
  let methods = [
    InterfaceMethod<"The name by which a back end finds its emitter. Profiles show it.",
                    "::llvm::StringRef", "getFamily", (ins), "",
                    "return $_op->getName().stripDialect();">,
    InterfaceMethod<"Whether its result lies in the memory of its first operand.", "bool",
                    "writesInPlace", (ins), "", "return false;">
  ];
}
defvar KernelOfFamily = DeclareOpInterfaceMethods<Kernel, ["getFamily"]>;

def ElementSource : OpInterface<"ElementSource"> {
  let cppNamespace = "::tenon";
  let description = [{ An op that can say what one element of its result is. Fusion composes these. }];
  let methods = [
    InterfaceMethod<"Builds the scalar at `index` with the current builder.", "::tenon::Tensor",
                    "buildElement", (ins "::tenon::Index":$index)>
  ];
}
defvar HasElements = DeclareOpInterfaceMethods<ElementSource>;

class Tenon_Op<string mnemonic, list<Trait> traits = []> : Op<Tenon_Dialect, mnemonic, traits> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

class Tenon_TensorOp<string mnemonic, list<Trait> traits = []>
    : Tenon_Op<mnemonic, !listconcat([Pure], traits)> {
  let results = (outs Tensor:$result);
}

defvar regionFormat = "operands attr-dict-with-keyword `:` functional-type(operands, results) regions";
