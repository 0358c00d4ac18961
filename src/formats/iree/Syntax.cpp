#include "formats/iree/Syntax.h"

#include "formats/iree/Dialects.h"
#include "formats/torch/Dialect.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSwitch.h"

namespace tenon::iree {
namespace {

using mlir::OpAsmParser;
using Name = OpAsmParser::UnresolvedOperand;
using Names = SmallVector<Name>;

/// A type with its dynamic sizes, as in `tensor<?x4xf32>{%rows}`.
struct Shaped {
  mlir::Type type;
  Names sizes;
};

/// Each method returns whether it has failed, as the parser's own do.
class Reader {
public:
  Reader(OpAsmParser &parser, mlir::OperationState &state) : parser(parser), state(state) {}

  /// `private mutable @name {attributes} = value : type`, or `@name : type`
  bool global() {
    StringRef visibility;
    if (succeeded(parser.parseOptionalKeyword(&visibility, {"public", "private", "nested"})))
      state.addAttribute("sym_visibility", parser.getBuilder().getStringAttr(visibility));
    if (succeeded(parser.parseOptionalKeyword("mutable")))
      state.addAttribute("is_mutable", parser.getBuilder().getUnitAttr());
    mlir::StringAttr name;
    mlir::Type type;
    mlir::TypedAttr initial;
    if (parser.parseSymbolName(name, "sym_name", state.attributes) || dictionary() ||
        (succeeded(parser.parseOptionalColon()) && parser.parseType(type)) ||
        (succeeded(parser.parseOptionalEqual()) &&
         parser.parseAttribute(initial, "initial_value", state.attributes)))
      return true;
    if (!type && !initial)
      return failed(parser.emitError(parser.getNameLoc(), "expected a type or an initial value"));
    state.addAttribute("type", mlir::TypeAttr::get(type ? type : initial.getType()));
    return false;
  }

  bool load() {
    (void)parser.parseOptionalKeyword("immutable");
    return symbol() || dictionary() || parser.parseColon() || result();
  }

  bool store() {
    return parser.parseOperand(first) || parser.parseComma() || symbol() || dictionary() ||
           parser.parseColon() || add(first);
  }

  /// `%x : from -> to`, which also is a cast of `torch_c`.
  bool reshape() {
    return parser.parseOperand(first) || dictionary() || parser.parseColon() || add(first) ||
           parser.parseArrow() || result();
  }

  /// `torch_c.from_i64 %x` and its like write no types.
  bool number() {
    auto [direction, builtin] = state.name.stripDialect().split('_');
    mlir::Builder &builder = parser.getBuilder();
    mlir::Type from = builtin == "f64" ? mlir::Type(builder.getF64Type())
                                       : builder.getIntegerType(builtin == "i1" ? 1 : 64);
    mlir::Type to = torch::typeSpelled(parser.getContext(), builtin == "f64"  ? "float"
                                                            : builtin == "i1" ? "bool"
                                                                              : "int");
    if (direction == "to")
      std::swap(from, to);
    state.addTypes(to);
    return parser.parseOperand(first) || dictionary() ||
           parser.resolveOperand(first, from, state.operands);
  }

  bool empty() { return parser.parseColon() || result() || dictionary(); }

  bool splat() {
    Shaped made;
    if (parser.parseOperand(first) || parser.parseColon() || read(made) || dictionary())
      return true;
    state.addTypes(made.type);
    return parser.resolveOperand(first, mlir::getElementTypeOrSelf(made.type), state.operands) ||
           addIndices(made.sizes);
  }

  /// `%x[%starts for %lengths] : from -> to`
  bool slice() {
    Names starts, lengths;
    return parser.parseOperand(first) || parser.parseLSquare() || parser.parseOperandList(starts) ||
           parser.parseKeyword("for") || parser.parseOperandList(lengths) ||
           parser.parseRSquare() || parser.parseColon() || add(first) || addIndices(starts) ||
           addIndices(lengths) || parser.parseArrow() || result() || dictionary();
  }

  /// `%part, %target[%starts] : part's type -> %target as type`
  bool update() {
    Name target{};
    Names starts;
    Shaped part;
    if (parser.parseOperand(first) || parser.parseComma() || parser.parseOperand(target) ||
        parser.parseOperandList(starts, OpAsmParser::Delimiter::Square) || parser.parseColon() ||
        read(part) || parser.parseArrow() || parser.parseOperand(target) ||
        parser.parseKeyword("as") || add(target))
      return true;
    state.addTypes(state.operands.front().getType());
    return addIndices(starts) || add(first, part) || dictionary();
  }

  /// `"key" = [%x : type, ...]`
  bool trace() {
    std::string key;
    return parser.parseString(&key) || parser.parseEqual() ||
           parser.parseCommaSeparatedList(OpAsmParser::Delimiter::Square,
                                          [&] {
                                            return mlir::failure(parser.parseOperand(first) ||
                                                                 parser.parseColon() || add(first));
                                          }) ||
           dictionary();
  }

private:
  bool dictionary() { return failed(parser.parseOptionalAttrDict(state.attributes)); }
  bool symbol() {
    mlir::StringAttr name;
    if (parser.parseSymbolName(name))
      return true;
    state.addAttribute("global", mlir::FlatSymbolRefAttr::get(name));
    return false;
  }
  bool read(Shaped &shaped) {
    if (parser.parseType(shaped.type))
      return true;
    auto tensor = dyn_cast<mlir::RankedTensorType>(shaped.type);
    return tensor && !tensor.hasStaticShape() && succeeded(parser.parseOptionalLBrace()) &&
           (parser.parseOperandList(shaped.sizes) || parser.parseRBrace());
  }
  bool addIndices(const Names &names) {
    return failed(
        parser.resolveOperands(names, parser.getBuilder().getIndexType(), state.operands));
  }
  bool add(const Name &name, const Shaped &shaped) {
    return parser.resolveOperand(name, shaped.type, state.operands) || addIndices(shaped.sizes);
  }
  /// Its type comes next.
  bool add(const Name &name) {
    Shaped shaped;
    return read(shaped) || add(name, shaped);
  }
  bool result() {
    Shaped shaped;
    if (read(shaped))
      return true;
    state.addTypes(shaped.type);
    return addIndices(shaped.sizes);
  }

  OpAsmParser &parser;
  mlir::OperationState &state;
  Name first{};
};

using Format = bool (Reader::*)();

Format formatOf(StringRef op) {
  return llvm::StringSwitch<Format>(op)
      .Case(globalOp, &Reader::global)
      .Case(loadOp, &Reader::load)
      .Case(storeOp, &Reader::store)
      .Cases({"torch_c.from_builtin_tensor", "torch_c.to_builtin_tensor", "flow.tensor.reshape"},
             &Reader::reshape)
      .Cases({"torch_c.from_i1", "torch_c.from_i64", "torch_c.from_f64", "torch_c.to_i1",
              "torch_c.to_i64", "torch_c.to_f64"},
             &Reader::number)
      .Case("flow.tensor.empty", &Reader::empty)
      .Case("flow.tensor.splat", &Reader::splat)
      .Case("flow.tensor.slice", &Reader::slice)
      .Case("flow.tensor.update", &Reader::update)
      .Case("flow.tensor.trace", &Reader::trace)
      .Default(nullptr);
}

} // namespace

bool hasSyntax(StringRef op) { return formatOf(op) != nullptr; }

mlir::ParseResult parseOperation(OpAsmParser &parser, mlir::OperationState &state) {
  Reader reader(parser, state);
  return mlir::failure((reader.*formatOf(state.name.getStringRef()))());
}

void printOperation(mlir::Operation *op, mlir::OpAsmPrinter &printer) {
  if (op->getName().getStringRef() == loadOp) {
    printer << ' ' << op->getAttr("global") << " : " << op->getResultTypes();
    return;
  }
  printer << " private ";
  printer.printSymbolName(mlir::SymbolTable::getSymbolName(op));
  printer << " = " << op->getAttr("initial_value");
}

} // namespace tenon::iree
