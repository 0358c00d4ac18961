/// Reads the torch dialect's types.

#include "formats/ElementType.h"
#include "formats/torch/Dialect.h"
#include "support/Limits.h"

#include "mlir/IR/DialectImplementation.h"

namespace tenon::torch {
namespace {

/// Reads `[?,4],f32` or `*,unk`.
std::optional<Declaration> parseDeclaration(StringRef text) {
  Declaration declaration;
  if (text.consume_front("[")) {
    auto [list, rest] = text.split(']');
    SmallVector<StringRef> entries;
    if (!list.trim().empty())
      list.split(entries, ',');
    declaration.sizes.emplace();
    for (StringRef entry : entries) {
      int64_t size = -1;
      if (entry.trim() != "?" && (entry.trim().getAsInteger(10, size) || size < 0))
        return std::nullopt;
      declaration.sizes->push_back(size);
    }
    text = rest;
  } else if (!text.consume_front("*")) {
    return std::nullopt;
  }
  text = text.ltrim();
  if (!text.consume_front(","))
    return std::nullopt;
  // A sparse encoding may follow. It says how the tensor is stored, not what it holds.
  StringRef element = text.split(',').first.trim();
  declaration.element = elementNamed(element);
  if (declaration.element == 0 && element != "unk" && !element.starts_with("!torch.q") &&
      !element.starts_with("complex<"))
    return std::nullopt;
  return declaration;
}

} // namespace

mlir::Type typeSpelled(mlir::MLIRContext *context, StringRef spelling) {
  spelling = spelling.trim();
  spelling.consume_front("!torch.");
  auto [head, body] = spelling.split('<');
  body.consume_back(">");
  if (body.count('<') > deepestNesting)
    return {};
  if (head == "vtensor" || head == "tensor") {
    std::optional<Declaration> declared =
        body.empty() ? Declaration() : parseDeclaration(body.trim());
    if (!declared)
      return {};
    if (head == "tensor")
      return MutableTensorType::get(context, *declared);
    return ValueTensorType::get(context, *declared);
  }
  if (head == "list" || head == "optional") {
    mlir::Type contained = typeSpelled(context, body);
    if (!contained)
      return {};
    return head == "list" ? mlir::Type(ListType::get(contained)) : OptionalType::get(contained);
  }
  if (head == "none")
    return NoneType::get(context);
  if (head == "any")
    return AnyType::get(context);
  constexpr llvm::StringLiteral others[] = {
      "int",       "float",        "bool",  "str",    "number", "Device", "Generator", "tuple",
      "nn.Module", "LinearParams", "union", "quint8", "qint8",  "qint16", "qint32",    "dict"};
  return llvm::is_contained(others, head) ? SpelledType::get(context, spelling.str()) : nullptr;
}

mlir::Type TorchDialect::parseType(mlir::DialectAsmParser &parser) const {
  mlir::Type type = typeSpelled(getContext(), parser.getFullSymbolSpec());
  if (!type)
    parser.emitError(parser.getNameLoc())
        << "!torch." << parser.getFullSymbolSpec() << " is no type of the torch dialect";
  return type;
}

std::optional<Declaration> declarationOf(mlir::Type type) {
  if (auto tensor = dyn_cast<ValueTensorType>(type))
    return tensor.getDeclaration();
  if (auto tensor = dyn_cast<MutableTensorType>(type))
    return tensor.getDeclaration();
  if (auto spelled = dyn_cast<SpelledType>(type))
    for (auto [spelling, dtype] :
         {std::pair("int", DType::I64), {"float", DType::F64}, {"bool", DType::Bool}})
      if (spelled.getSpelling() == spelling)
        return Declaration{static_cast<int64_t>(dtype), Sizes()};
  return std::nullopt;
}

} // namespace tenon::torch
