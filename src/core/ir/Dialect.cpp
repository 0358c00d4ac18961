#include "core/ir/Call.h"
#include "dim/Parser.h"

#include "mlir/IR/DialectImplementation.h"

MLIR_DEFINE_EXPLICIT_TYPE_ID(tenon::TenonDialect)

namespace tenon {
namespace {

/// In the order of `Condition::Relation`.
constexpr llvm::StringLiteral relationNames[] = {"eq", "ne", "le", "broadcastable",
                                                 "broadcasts_to"};

Dims parseBracketed(DimParser &text) {
  text.expect("[");
  Dims dims = text.list();
  text.expect("]");
  return dims;
}

/// Reads `mnemonic<...>` with `DimParser`, since MLIR's tokens do not cover dims.
template <typename Result>
Result parseWith(mlir::DialectAsmParser &parser,
                 function_ref<Result(StringRef mnemonic, DimParser &)> parseBody) {
  try {
    DimParser text(parser.getFullSymbolSpec());
    StringRef mnemonic = text.word();
    text.expect("<");
    Result result = parseBody(mnemonic, text);
    text.expect(">");
    text.expectEnd();
    return result;
  } catch (const Error &error) {
    parser.emitError(parser.getNameLoc(), error.what());
    return {};
  }
}

} // namespace

TenonDialect::TenonDialect(mlir::MLIRContext *context)
    : Dialect(getDialectNamespace(), context, mlir::TypeID::get<TenonDialect>()) {
  addTypes<TensorType, SymbolType>();
  addAttributes<DimsAttr, ConditionAttr>();
  addOperations<
#define GET_OP_LIST
#include "core/ir/Ops.cpp.inc"
      >();
  addOperations<CallOp, KeptOp>();
}

mlir::Type TenonDialect::parseType(mlir::DialectAsmParser &parser) const {
  return parseWith<mlir::Type>(parser, [&](StringRef mnemonic, DimParser &text) -> mlir::Type {
    if (mnemonic == "symbol") {
      Dim symbol = text.dim();
      check(symbol.isSymbol(), "{0} is not a symbol", symbol);
      return SymbolType::get(getContext(), symbol);
    }
    check(mnemonic == "tensor", "there is no type '{0}'", mnemonic);
    Dims shape = parseBracketed(text);
    text.expect(",");
    StringRef name = text.word();
    std::optional<DType> dtype = dtypeNamed(name);
    if (!dtype)
      fail("there is no element type '{0}'", name);
    return TensorType::get(getContext(), shape, *dtype);
  });
}

void TenonDialect::printType(mlir::Type type, mlir::DialectAsmPrinter &printer) const {
  raw_ostream &stream = printer.getStream();
  if (auto tensor = dyn_cast<TensorType>(type))
    stream << "tensor<" << bracketed(tensor.getShape()) << ", " << tensor.getDType() << '>';
  else
    stream << "symbol<" << cast<SymbolType>(type).getSymbol() << '>';
}

mlir::Attribute TenonDialect::parseAttribute(mlir::DialectAsmParser &parser, mlir::Type) const {
  using mlir::Attribute;
  return parseWith<Attribute>(parser, [&](StringRef mnemonic, DimParser &text) -> Attribute {
    if (mnemonic == "dims")
      return DimsAttr::get(getContext(), parseBracketed(text));
    check(mnemonic == "condition", "there is no attribute '{0}'", mnemonic);
    StringRef name = text.word();
    const auto *found = llvm::find(relationNames, name);
    text.expect("(");
    Dims sides = text.list();
    text.expect(")");
    check(found != std::end(relationNames) && sides.size() == 2,
          "there is no relation '{0}' of {1} dims", name, sides.size());
    auto relation = static_cast<Condition::Relation>(found - relationNames);
    return ConditionAttr::get(getContext(), {relation, sides[0], sides[1]});
  });
}

void TenonDialect::printAttribute(mlir::Attribute attribute,
                                  mlir::DialectAsmPrinter &printer) const {
  raw_ostream &stream = printer.getStream();
  if (auto dims = dyn_cast<DimsAttr>(attribute)) {
    stream << "dims<" << bracketed(dims.getValue()) << '>';
    return;
  }
  auto [relation, left, right] = cast<ConditionAttr>(attribute).getValue();
  stream << format("condition<{0}({1}, {2})>", relationNames[static_cast<int>(relation)], left,
                   right);
}

std::optional<Sizes> TensorType::getSizes() const {
  if (!llvm::all_of(getShape(), [](Dim dim) { return dim.constant().has_value(); }))
    return std::nullopt;
  return llvm::map_to_vector<4>(getShape(), [](Dim dim) { return dim.offset(); });
}

WeightTable &weightsOf(mlir::MLIRContext *context) {
  return context->getOrLoadDialect<TenonDialect>()->weights;
}

std::string describe(mlir::Location location) {
  if (auto name = location->findInstanceOf<mlir::NameLoc>())
    return name.getName().str();
  if (auto place = location->findInstanceOf<mlir::FileLineColLoc>())
    return format("{0}:{1}:{2}", place.getFilename().strref(), place.getLine(), place.getColumn());
  return "";
}

} // namespace tenon
