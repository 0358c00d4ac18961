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

def Method : StringBasedAttr<
    CPred<"::llvm::isa<::mlir::StringAttr>($_self) && "
          "::tenon::methodNamed(::llvm::cast<::mlir::StringAttr>($_self).getValue())">,
    "method of a contraction"> {
  let returnType = "::tenon::Method";
  let convertFromStorage = "*::tenon::methodNamed($_self.getValue())";
  let constBuilderCall = "$_builder.getStringAttr(::tenon::nameOf($0))";
}

def Number : TypedSignlessIntegerAttrBase<I64, "int64_t", "integer"> {
  let convertFromStorage = "$_self.getInt()";
}

def MovesData : NativeOpTrait<"MovesData"> { let cppNamespace = "::tenon::traits"; }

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
