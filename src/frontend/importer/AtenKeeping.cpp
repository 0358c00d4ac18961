/// The ATen ops that an export leaves whole. Their tensors, and the numbers that only a run knows,
/// are the operands of the call. Their other arguments are its attributes.

#include "core/builder/Builder.h"
#include "frontend/importer/AtenImporter.h"
#include "frontend/importer/Keeping.h"
#include "frontend/importer/SourceNode.h"
#include "frontend/onnx/Rules.h"
#include "frontend/ops/Random.h"

#include "llvm/Support/SaveAndRestore.h"

namespace tenon {
namespace {

using Kind = aten::Value::Kind;

/// Null unless `value` is a number, a string or a list of those, and is known when compiling.
mlir::Attribute attributeOf(const aten::Value &value) {
  mlir::OpBuilder &ops = Builder::current().ops();
  if (value.kind() == Kind::Text)
    return ops.getStringAttr(value.text());
  if (value.kind() == Kind::Real) {
    std::optional<double> real = value.tensor().uniformValue();
    return real ? ops.getF64FloatAttr(*real) : nullptr;
  }
  if (value.isNumber()) {
    std::optional<int64_t> integer = value.dim().constant();
    if (!integer)
      return nullptr;
    return value.kind() == Kind::Bool ? mlir::Attribute(ops.getBoolAttr(*integer))
                                      : ops.getI64IntegerAttr(*integer);
  }
  if (!value.isList())
    return nullptr;
  auto items = llvm::map_to_vector(value.list().items, attributeOf);
  return llvm::is_contained(items, nullptr) ? nullptr : ops.getArrayAttr(items);
}

/// Makes an argument again, in the function that defines the op.
using Remake = std::function<aten::Value(ArrayRef<Tensor> arguments, const Substitution &sizes)>;

/// Adds the argument `value` to `call`. `role` is empty if an attribute has it already.
Remake addArgument(KeptCall &call, const aten::Value &value, std::string role) {
  check(!value.isComplex(), "--keep-op: an op on complex numbers cannot be kept whole");
  mlir::Attribute known = attributeOf(value);
  if (known && !role.empty())
    call.settings.set(role, known);
  if (value.isList()) {
    std::vector<Remake> items;
    for (auto [position, item] : llvm::enumerate(value.list().items))
      items.push_back(addArgument(call, item, known ? "" : format("{0}.{1}", role, position)));
    return [=](auto arguments, const auto &sizes) {
      return aten::Value::ofList(llvm::map_to_vector<4>(
          items, [&](const Remake &item) { return item(arguments, sizes); }));
    };
  }
  if (auto real = dyn_cast_or_null<mlir::FloatAttr>(known))
    return [=](auto...) {
      return aten::Value::ofElement(scalar(real.getValueAsDouble(), DType::F64));
    };
  if (known || value.isNone())
    return [=](auto...) { return value; };

  size_t position = call.operands.size();
  call.addOperand(role, value.tensor());
  bool isTensor = value.isTensor();
  Dim size = value.kind() == Kind::Integer ? value.dim() : 0;
  return [=](auto arguments, const auto &sizes) {
    if (sizes.contains(size))
      return aten::Value::ofInteger(sizes.at(size));
    return isTensor ? aten::Value(arguments[position])
                    : aten::Value::ofElement(arguments[position]);
  };
}

/// `values`, with `replace(tensor)` for each tensor in them.
aten::Values mapTensors(ArrayRef<aten::Value> values,
                        function_ref<aten::Value(const aten::Value &)> replace) {
  aten::Values mapped;
  for (const aten::Value &value : values) {
    check(!value.isComplex(), "--keep-op: an op on complex numbers cannot be kept whole");
    mapped.push_back(value.isList() ? aten::Value::ofList(mapTensors(value.list().items, replace))
                     : value.isTensor() ? replace(value)
                                        : value);
  }
  return mapped;
}

aten::Values tensorsAmong(ArrayRef<aten::Value> values) {
  aten::Values tensors;
  mapTensors(values, [&](const aten::Value &tensor) { return tensors.emplace_back(tensor); });
  return tensors;
}

Tensors readAll(ArrayRef<aten::Value> values) {
  return llvm::map_to_vector<4>(tensorsAmong(values), std::mem_fn(&aten::Value::tensor));
}

std::string roleOf(mlir::Operation *op, size_t position) {
  auto names = op->getAttrOfType<mlir::ArrayAttr>(torch::parameterNamesAttribute);
  auto name =
      names && position < names.size() ? dyn_cast<mlir::StringAttr>(names[position]) : nullptr;
  return name && !name.empty() ? name.str() : format("input{0}", position);
}

int64_t versionOf(const aten::Value &tensor) { return tensor.alias().storage->version; }

} // namespace

aten::Values AtenImporter::importKept(mlir::Operation *op, aten::Values &operands) {
  KeptCall call(op, source.weights);
  check(!StringRef(call.name).contains("as_strided"),
        "--keep-op: a call has no strides, so this op cannot be kept whole");
  std::vector<Remake> remakes;
  for (auto [position, operand] : llvm::enumerate(operands))
    remakes.push_back(addArgument(call, operand, roleOf(op, position)));
  if (isOnnxNode(op) ? !onnx::Rules::all().find(call.name) : !isSupportedInAten(op))
    return call.finish(llvm::map_to_vector(op->getResults(), [&](mlir::Value result) {
      KeptCall::Declared declared = KeptCall::declared(result);
      for (auto [dim, bound] : llvm::zip(declared.shape, boundShapeOf(result)))
        dim = dim ? dim : bound;
      return declared;
    }));

  // This gives the shapes and the checks. The ops that it builds are dead afterwards.
  aten::Values given = tensorsAmong(operands);
  auto versions = llvm::map_to_vector(given, versionOf);
  int64_t drawsVersion = versionOf(slots[drawsName]), start = memory->tick();
  aten::Values plain = evaluate(op, operands);
  Tensors like = readAll(plain);
  if (llvm::all_of(like, isKnown))
    return plain;
  check(versionOf(slots[drawsName]) == drawsVersion,
        "--keep-op: an op that draws random numbers cannot be kept whole");
  aten::Values written;
  for (auto [tensor, version] : llvm::zip_equal(given, versions))
    if (versionOf(tensor) != version)
      written.push_back(tensor);
  bool isInPlace = !written.empty();
  check(!isInPlace || (written.size() == 1 && plain == written),
        "--keep-op: an op that writes to an argument other than its result cannot be kept whole");

  auto define = [&](ArrayRef<Tensor> arguments, const Substitution &sizes) {
    aten::Values inner;
    for (const Remake &remake : remakes)
      inner.push_back(remake(arguments, sizes));
    return readAll(defineKept(op, inner));
  };
  auto hasBody = op->getAttrOfType<mlir::BoolAttr>(torch::definitionAttribute);
  Tensors kept =
      call.finish(like, !hasBody || hasBody.getValue() ? KeptCall::Definition(define) : nullptr);

  if (isInPlace) {
    plain.front().alias().write(kept.front());
    return plain;
  }
  ArrayRef<Tensor> rest = kept;
  return mapTensors(plain, [&](const aten::Value &result) {
    const aten::Alias &old = result.alias();
    aten::Alias made(rest.consume_front(),
                     old.layout ? old.layout->order(old.shape()) : std::nullopt);
    for (const aten::Alias &viewed : old.sourcesBefore(start))
      made.storage->mayShare(
          viewed, format("--keep-op makes a copy of the view that {0} gives", call.name));
    return aten::Value(made);
  });
}

aten::Values AtenImporter::defineKept(mlir::Operation *op, aten::Values &operands) {
  // A region refers to the op's own operands, to the items of its lists, and to constants.
  llvm::SaveAndRestore outer(values, decltype(values)());
  llvm::SaveAndRestore outerInferences(inferences, static_cast<Inferences *>(nullptr));
  auto enter = [&](auto &self, mlir::ValueRange names, ArrayRef<aten::Value> given) -> void {
    for (auto [name, value] : llvm::zip(names, given)) {
      values[name] = value;
      if (mlir::Operation *list = name.getDefiningOp();
          list && list->getName().stripDialect() == "prim.ListConstruct" && value.isList())
        self(self, list->getOperands(), value.list().items);
    }
  };
  enter(enter, op->getOperands(), operands);
  for (mlir::Operation *inner : torch::opsOf(op))
    for (mlir::Value name : inner->getOperands())
      if (mlir::Operation *origin = name.getDefiningOp(); !values.contains(name) && origin &&
                                                          !op->isAncestor(origin) &&
                                                          origin->getNumOperands() == 0)
        importOp(origin);
  Builder::current().setLocation(op->getLoc());
  return evaluate(op, operands);
}

} // namespace tenon
