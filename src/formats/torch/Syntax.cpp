/// Reads the torch dialect's ops. Nearly all share one format, and so need no definition.

#include "formats/torch/Dialect.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "llvm/ADT/StringMap.h"

namespace tenon::torch {
namespace {

using Delimiter = mlir::OpAsmParser::Delimiter;

/// The pieces that formats are made of. Each does nothing once one has failed.
class Syntax {
public:
  Syntax(mlir::OpAsmParser &parser, mlir::OperationState &state) : parser(parser), state(state) {}

  mlir::ParseResult finish() {
    return mlir::failure(
        hasFailed || parser.resolveOperands(values, types, parser.getNameLoc(), state.operands));
  }

  Syntax &operands(Delimiter delimiter = Delimiter::None) {
    return step([&] { return parser.parseOperandList(values, delimiter); });
  }
  Syntax &operand() {
    return step([&] { return parser.parseOperand(values.emplace_back()); });
  }
  /// An operand whose type is not written.
  Syntax &operand(StringRef type) {
    types.push_back(spelled(type));
    return operand();
  }
  Syntax &operandTypes() {
    return step([&] {
      return types.size() < values.size() ? parser.parseTypeList(types) : mlir::success();
    });
  }
  /// `: types`, unless no operand lacks one.
  Syntax &typesIfAny() { return types.size() < values.size() ? then(':').operandTypes() : *this; }
  Syntax &resultTypes() {
    return step([&] { return parser.parseTypeList(state.types); });
  }
  Syntax &result(StringRef type) {
    state.addTypes(spelled(type));
    return *this;
  }
  Syntax &arrowAndResults() {
    return step([&] { return parser.parseOptionalArrowTypeList(state.types); });
  }
  Syntax &functionType(char before = ':') {
    return then(before).step([&] {
      mlir::FunctionType type;
      if (parser.parseType(type))
        return mlir::failure();
      llvm::append_range(types, type.getInputs());
      state.addTypes(type.getResults());
      return mlir::success();
    });
  }
  Syntax &attribute(StringRef name) {
    // As an attribute, a string would take a colon after it for the start of its type.
    mlir::Attribute value;
    std::string text;
    if (!hasFailed && succeeded(parser.parseOptionalString(&text)))
      state.addAttribute(name, parser.getBuilder().getStringAttr(text));
    else
      step([&] { return parser.parseAttribute(value, name, state.attributes); });
    return *this;
  }
  Syntax &integer(StringRef name) {
    int64_t value = 0;
    step([&] { return parser.parseInteger(value); });
    state.addAttribute(name, parser.getBuilder().getI64IntegerAttr(value));
    return *this;
  }
  Syntax &dictionary() {
    return step([&] { return parser.parseOptionalAttrDict(state.attributes); });
  }
  Syntax &region() {
    return step([&] { return parser.parseRegion(*state.addRegion()); });
  }
  Syntax &then(StringRef keyword) {
    return step([&] { return parser.parseKeyword(keyword); });
  }
  Syntax &then(char mark) {
    return step([&] {
      switch (mark) {
      case '(':
        return parser.parseLParen();
      case ')':
        return parser.parseRParen();
      case '{':
        return parser.parseLBrace();
      case '}':
        return parser.parseRBrace();
      case '[':
        return parser.parseLSquare();
      case ']':
        return parser.parseRSquare();
      case ',':
        return parser.parseComma();
      case '=':
        return parser.parseEqual();
      default:
        return parser.parseColon();
      }
    });
  }

  /// `: operand types -> result types`, of which either list may be missing.
  Syntax &signature() {
    then(':').operandTypes();
    bool hasArrow = !hasFailed && succeeded(parser.parseOptionalArrow());
    return hasArrow || values.empty() ? resultTypes() : *this;
  }

  Syntax &real() {
    double value = 0;
    step([&] { return parser.parseFloat(value); });
    state.addAttribute("value", parser.getBuilder().getF64FloatAttr(value));
    return *this;
  }

  Syntax &optionalRegions() {
    for (bool continues = true; continues && !hasFailed;) {
      std::unique_ptr<mlir::Region> next;
      mlir::OptionalParseResult outcome = parser.parseOptionalRegion(next);
      if (!outcome.has_value())
        break;
      hasFailed = failed(*outcome);
      if (!hasFailed)
        state.addRegion(std::move(next));
      continues = succeeded(parser.parseOptionalComma());
    }
    return *this;
  }

  Syntax &restAre(StringRef type) {
    types.resize(std::max(values.size(), types.size()), spelled(type));
    return *this;
  }
  Syntax &oneType() {
    return step([&] { return parser.parseType(types.emplace_back()); });
  }

  /// The type of a copy's operand is that of its result, as the other kind of tensor.
  Syntax &oppositeOfResult() {
    return step([&]() -> mlir::ParseResult {
      std::optional<Declaration> declared = declarationOf(state.types.front());
      if (!declared)
        return parser.emitError(parser.getNameLoc(), "expected the type of a tensor");
      if (isa<ValueTensorType>(state.types.front()))
        types.push_back(MutableTensorType::get(parser.getContext(), *declared));
      else
        types.push_back(ValueTensorType::get(parser.getContext(), *declared));
      return mlir::success();
    });
  }

  /// `[ @a(%v : T) @b(%w : T) ]`
  Syntax &slotValues() {
    SmallVector<mlir::Attribute> names;
    then('[');
    while (!hasFailed && failed(parser.parseOptionalRSquare())) {
      step([&] { return parser.parseAttribute(names.emplace_back()); });
      then('(').operand().typesIfAny().then(')');
    }
    if (!hasFailed)
      state.addAttribute("slotSymNames", parser.getBuilder().getArrayAttr(names));
    return *this;
  }

  /// Takes `private`, if that is next. It says nothing of what a model computes.
  Syntax &visibility() {
    (void)parser.parseOptionalKeyword("private");
    return *this;
  }
  /// `@name`, which a quoted visibility may come before.
  Syntax &symbol() {
    std::string quoted;
    (void)parser.parseOptionalString(&quoted);
    mlir::StringAttr name;
    return step([&] { return parser.parseSymbolName(name, "sym_name", state.attributes); });
  }
  /// `: type`, of something that is neither an operand nor a result.
  Syntax &typeAttribute(StringRef name) {
    mlir::Type type;
    step([&] { return parser.parseColonType(type); });
    if (type)
      state.addAttribute(name, mlir::TypeAttr::get(type));
    return *this;
  }
  /// `%object["name"]`
  Syntax &member() { return operand().then('[').attribute("name").then(']'); }

private:
  template <typename Parse> Syntax &step(Parse parse) {
    hasFailed = hasFailed || failed(mlir::LogicalResult(parse()));
    return *this;
  }
  mlir::Type spelled(StringRef type) { return typeSpelled(parser.getContext(), type); }

  mlir::OpAsmParser &parser;
  mlir::OperationState &state;
  SmallVector<mlir::OpAsmParser::UnresolvedOperand> values;
  SmallVector<mlir::Type> types;
  bool hasFailed = false;
};

using Format = void (*)(Syntax &);

llvm::StringMap<Format> specialFormats() {
  llvm::StringMap<Format> formats;
  auto add = [&](std::initializer_list<StringRef> names, Format format) {
    for (StringRef name : names)
      formats[name] = format;
  };
  add({"constant.int"}, [](Syntax &s) { s.integer("value").dictionary().result("int"); });
  add({"constant.float"}, [](Syntax &s) { s.real().dictionary().result("float"); });
  add({"constant.bool"}, [](Syntax &s) { s.attribute("value").dictionary().result("bool"); });
  add({"constant.str"}, [](Syntax &s) { s.attribute("value").dictionary().result("str"); });
  add({"constant.device"}, [](Syntax &s) { s.attribute("value").dictionary().result("Device"); });
  add({"constant.none"}, [](Syntax &s) { s.dictionary().result("none"); });
  add({"vtensor.literal", "tensor.literal"},
      [](Syntax &s) { s.then('(').attribute("value").then(')').dictionary().signature(); });
  add({"prim.ListConstruct", "promote_dtypes"},
      [](Syntax &s) { s.operands().dictionary().functionType(); });
  add({"aten.format", "prim.tolist", "prim.Print"},
      [](Syntax &s) { s.operands(Delimiter::Paren).dictionary().signature(); });
  add({"prim.DictConstruct"}, [](Syntax &s) {
    s.then("keys").then('(').operands().typesIfAny().then(')');
    s.then("values").then('(').operands().typesIfAny().then(')').dictionary().arrowAndResults();
  });
  add({"prim.If"}, [](Syntax &s) {
    s.operand("bool").arrowAndResults().region().then("else").region().dictionary();
  });
  add({"prim.If.yield", "shape.calculate.yield", "shape.calculate.yield.shapes",
       "dtype.calculate.yield", "dtype.calculate.yield.dtypes", "operator_terminator"},
      [](Syntax &s) { s.dictionary().operands().dictionary().typesIfAny(); });
  add({"prim.Loop"}, [](Syntax &s) {
    s.operand().then(',').operand().then(',').then("init").operands(Delimiter::Paren);
    s.region().dictionary().functionType();
  });
  add({"prim.Loop.condition"}, [](Syntax &s) {
    s.operand("bool").then(',').then("iter").then('(');
    s.operands().typesIfAny().then(')').dictionary();
  });
  add({"operator"}, [](Syntax &s) {
    s.attribute("name").operands(Delimiter::Paren).dictionary().functionType().optionalRegions();
  });
  add({"derefine", "tensor_static_info_cast"},
      [](Syntax &s) { s.operand().dictionary().typesIfAny().then("to").resultTypes(); });
  add({"copy.to_tensor", "copy.to_vtensor"},
      [](Syntax &s) { s.operand().dictionary().then(':').resultTypes().oppositeOfResult(); });
  add({"overwrite.tensor.contents"},
      [](Syntax &s) { s.operand().then("overwrites").operand().dictionary().typesIfAny(); });
  add({"runtime.assert"},
      [](Syntax &s) { s.operand("bool").then(',').attribute("message").dictionary(); });
  add({"symbolic_int"}, [](Syntax &s) {
    s.attribute("symbol_name").then('{').then("min_val").then('=').integer("min_val").then(',');
    s.then("max_val").then('=').integer("max_val").then('}').dictionary().signature();
  });
  add({"bind_symbolic_shape"}, [](Syntax &s) {
    s.operand().then(',').operands(Delimiter::Square).then(',').attribute("shape_expressions");
    s.dictionary().then(':').oneType().restAre("int");
  });
  add({"shape.calculate"},
      [](Syntax &s) { s.region().then("shapes").region().dictionary().signature(); });
  add({"dtype.calculate"},
      [](Syntax &s) { s.region().then("dtypes").region().dictionary().signature(); });
  add({"global_slot"}, [](Syntax &s) { s.symbol().dictionary().typeAttribute("typeBound"); });
  add({"global_slot.get"}, [](Syntax &s) { s.attribute("slot").dictionary().signature(); });
  add({"global_slot.set"},
      [](Syntax &s) { s.attribute("slot").then('=').operand().dictionary().typesIfAny(); });
  add({"global_slot.module_initializer"}, [](Syntax &s) { s.region().dictionary(); });
  add({"initialize.global_slots"}, [](Syntax &s) { s.dictionary().slotValues(); });

  add({"class_type"}, [](Syntax &s) { s.symbol().region().dictionary(); });
  add({"attr"},
      [](Syntax &s) { s.visibility().attribute("name").typeAttribute("type").dictionary(); });
  add({"method"}, [](Syntax &s) {
    s.visibility().attribute("name").then(',').attribute("function").dictionary();
  });
  add({"nn_module"}, [](Syntax &s) { s.region().dictionary().signature(); });
  add({"slot"},
      [](Syntax &s) { s.attribute("name").then(',').operand().dictionary().typesIfAny(); });
  add({"prim.GetAttr"}, [](Syntax &s) { s.member().dictionary().signature(); });
  add({"prim.SetAttr"},
      [](Syntax &s) { s.member().then('=').operand().dictionary().typesIfAny(); });
  add({"prim.CallMethod"}, [](Syntax &s) {
    s.member().operands(Delimiter::Paren).dictionary().then(':').oneType().functionType(',');
  });
  return formats;
}

/// The parser forgets names such as `%12` and `%3#1`, which are how the user knows a value.
void nameResults(mlir::OpAsmParser &parser, mlir::OperationState &state) {
  SmallVector<mlir::Attribute> names;
  for (unsigned position : llvm::seq(parser.getNumResults())) {
    auto [name, number] = parser.getResultName(position);
    bool isGroup = number > 0 || parser.getResultName(position + 1).second == 1;
    names.push_back(parser.getBuilder().getStringAttr(
        "%" + name + (isGroup ? "#" + std::to_string(number) : "")));
  }
  if (!state.attributes.get(resultNamesAttribute))
    state.addAttribute(resultNamesAttribute, parser.getBuilder().getArrayAttr(names));
}

mlir::ParseResult parseOperation(mlir::OpAsmParser &parser, mlir::OperationState &state) {
  static const llvm::StringMap<Format> formats = specialFormats();
  Syntax syntax(parser, state);
  if (Format format = formats.lookup(state.name.stripDialect()))
    format(syntax);
  else
    syntax.operands().dictionary().signature();
  nameResults(parser, state);
  return syntax.finish();
}

} // namespace

std::optional<mlir::Dialect::ParseOpHook> TorchDialect::getParseOperationHook(StringRef) const {
  return ParseOpHook(parseOperation);
}

} // namespace tenon::torch
