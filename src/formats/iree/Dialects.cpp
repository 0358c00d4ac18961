#include "formats/iree/Dialects.h"

#include "formats/iree/Syntax.h"
#include "support/Error.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/DialectImplementation.h"

namespace tenon::iree {
namespace {

constexpr llvm::StringLiteral dialectNames[] = {"util", "flow", "stream", "hal", "torch_c"};
constexpr llvm::StringLiteral parameterMnemonic = "parameter.named<";

/// Bytecode gives an unregistered op its first property alone.
class GlobalOp : public mlir::Op<GlobalOp, mlir::BytecodeOpInterface::Trait> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(GlobalOp)
  using Op::Op;
  static StringRef getOperationName() { return globalOp; }
  static ArrayRef<StringRef> getAttributeNames() { return {}; }

  static mlir::LogicalResult readProperties(mlir::DialectBytecodeReader &reader,
                                            mlir::OperationState &state) {
    for (StringRef name :
         {"initial_value", "inlining_policy", "is_mutable", "sym_name", "sym_visibility", "type"}) {
      mlir::Attribute value;
      bool isRequired = name == "sym_name" || name == "type";
      if (failed(isRequired ? reader.readAttribute(value) : reader.readOptionalAttribute(value)))
        return mlir::failure();
      if (value)
        state.addAttribute(name, value);
    }
    return mlir::success();
  }

  /// What Tenon makes has plain attributes.
  void writeProperties(mlir::DialectBytecodeWriter &) {}

  void print(mlir::OpAsmPrinter &printer) { printOperation(*this, printer); }
};

template <size_t position> class OpaqueDialect : public mlir::Dialect {
public:
  explicit OpaqueDialect(mlir::MLIRContext *context)
      : Dialect(getDialectNamespace(), context, resolveTypeID()) {
    allowUnknownOperations();
  }
  static constexpr llvm::StringLiteral getDialectNamespace() { return dialectNames[position]; }
  static mlir::TypeID resolveTypeID() {
    static mlir::SelfOwningTypeID id;
    return id;
  }

  std::optional<ParseOpHook> getParseOperationHook(StringRef name) const override {
    return hasSyntax(name) ? std::optional(ParseOpHook(parseOperation)) : std::nullopt;
  }

  llvm::unique_function<void(mlir::Operation *, mlir::OpAsmPrinter &)>
  getOperationPrinter(mlir::Operation *op) const override {
    StringRef name = op->getName().getStringRef();
    if (name != globalOp && name != loadOp)
      return nullptr;
    return printOperation;
  }

  mlir::Attribute parseAttribute(mlir::DialectAsmParser &parser, mlir::Type type) const override {
    return mlir::OpaqueAttr::get(mlir::StringAttr::get(getContext(), getNamespace()),
                                 parser.getFullSymbolSpec(),
                                 type ? type : mlir::NoneType::get(getContext()));
  }

  void addGlobalOp() { addOperations<GlobalOp>(); }
};

using UtilDialect = OpaqueDialect<0>;

/// Takes a string literal from the front of `text`.
std::optional<std::string> takeString(StringRef &text, mlir::MLIRContext *context) {
  text = text.ltrim();
  size_t end = 1;
  while (end < text.size() && text[end] != '"')
    end += text[end] == '\\' ? 2 : 1;
  if (!text.starts_with("\"") || end >= text.size())
    return std::nullopt;
  auto literal =
      dyn_cast_or_null<mlir::StringAttr>(mlir::parseAttribute(text.take_front(end + 1), context));
  text = text.drop_front(end + 1).ltrim();
  return literal ? std::optional(literal.str()) : std::nullopt;
}

} // namespace

void loadDialects(mlir::MLIRContext &context) {
  context.loadDialect<UtilDialect, OpaqueDialect<1>, OpaqueDialect<2>, OpaqueDialect<3>,
                      OpaqueDialect<4>>();
}

void prepareForBytecode(mlir::MLIRContext &context) {
  context.getOrLoadDialect<UtilDialect>()->addGlobalOp();
}

mlir::Attribute parameterAttribute(const ParameterName &name, mlir::Type type) {
  auto text = [&](StringRef value) { return mlir::StringAttr::get(type.getContext(), value); };
  return mlir::OpaqueAttr::get(text("flow"),
                               tenon::format("{0}{1}::{2}>", parameterMnemonic,
                                             mlir::Attribute(text(name.scope)),
                                             mlir::Attribute(text(name.key))),
                               type);
}

std::optional<ParameterName> parameterNamedBy(mlir::Attribute attribute) {
  auto opaque = dyn_cast_or_null<mlir::OpaqueAttr>(attribute);
  StringRef text = opaque ? opaque.getAttrData() : "";
  if (!text.consume_front(parameterMnemonic))
    return std::nullopt;
  std::optional<std::string> scope = "", key = takeString(text, attribute.getContext());
  if (text.consume_front("::"))
    scope = std::exchange(key, takeString(text, attribute.getContext()));
  return scope && key ? std::optional(ParameterName{*scope, *key}) : std::nullopt;
}

bool isUninitialized(mlir::Attribute attribute) {
  auto opaque = dyn_cast<mlir::OpaqueAttr>(attribute);
  return opaque && opaque.getAttrData() == "uninitialized";
}

} // namespace tenon::iree
