#include "driver/StatePorts.h"

#include "core/builder/Builder.h"
#include "core/ir/State.h"
#include "fusion/Ownership.h"

namespace tenon {
namespace {

/// An axis of the caller's inputs.
struct GivenAxis {
  Dim dim;
  int64_t input;
  int64_t axis;
};

/// The size that the caller's inputs imply for `dim`, which is how state gets its batch, or else 0.
StartSize startOf(Dim dim, ArrayRef<GivenAxis> given) {
  dim = simplify(dim);
  if (std::optional<int64_t> size = dim.constant())
    return {*size};
  for (const GivenAxis &other : given) {
    auto [factor, rest] = dividePolynomials(dim, other.dim);
    if (rest == 0 && factor.constant() && factor.offset() > 0)
      return {factor.offset(), other.input, other.axis};
  }
  for (const GivenAxis &other : given)
    if (proves(broadcastable(dim, other.dim)))
      return {1, other.input, other.axis};
  return {};
}

bool isUpdated(mlir::Value value) {
  for (; sharesMemory(value.getDefiningOp()); value = value.getDefiningOp()->getOperand(0))
    if (value.getDefiningOp<UpdateOp>())
      return true;
  return false;
}

} // namespace

void describeState(mlir::func::FuncOp function, cpu::WeightLayout &weights, EntryPoint &entry) {
  Builder builder(function, nullptr);
  SmallVector<GivenAxis> given;
  for (mlir::BlockArgument argument : function.getArguments())
    for (auto [axis, dim] : llvm::enumerate(tensorOf(argument).shape()))
      if (!isState(argument) && !dim.constant())
        given.push_back({dim, argument.getArgNumber(), static_cast<int64_t>(axis)});

  for (auto [argument, port] : llvm::zip_equal(function.getArguments(), entry.inputs)) {
    if (auto initial = function.getArgAttrOfType<mlir::IntegerAttr>(argument.getArgNumber(),
                                                                    initialAttribute)) {
      Array value = weightsOf(function.getContext())[initial.getInt()];
      port.initialOffset = weights.offsetOf(
          {value.bytes(), [value] { return value; }, initial.getAsOpaquePointer(), 0});
    }
    port.isRandom = function.getArgAttr(argument.getArgNumber(), randomAttribute) != nullptr;
    port.isCarried = isCarried(argument);
    if (std::optional<Buffer> buffer = bufferOf(argument)) {
      port.appendAxis = buffer->axis;
      port.slides = buffer->kept.has_value();
      port.overwrites = buffer->overwrites;
    } else if (port.isCarried) {
      for (Dim dim : shapeOf(argument))
        port.start.push_back(startOf(dim, given));
    }
  }
  for (auto [position, value, port] :
       llvm::enumerate(yieldedBy(function.getBody()), entry.outputs)) {
    if (auto state = function.getResultAttrOfType<mlir::StringAttr>(position, carriedAttribute)) {
      port.name = state.str();
      port.isCarried = true;
    }
    bool isBuffer = port.writes && entry.inputs[*port.writes].appendAxis;
    port.isInPlace = isBuffer || isa<mlir::BlockArgument>(storageOf(value));
    port.isUnchanged = port.isInPlace && !isBuffer && !isUpdated(value);
  }
}

void checkSharedState(ArrayRef<EntryPoint> entries) {
  std::map<StringRef, std::pair<const EntryPoint *, const Port *>> firsts;
  for (const EntryPoint &entry : entries)
    for (const Port &port : entry.inputs) {
      if (port.isRandom || (!port.initialOffset && !port.isCarried))
        continue;
      auto [owner, first] = firsts.try_emplace(port.name, &entry, &port).first->second;
      check(first->dtype == port.dtype && first->initialOffset == port.initialOffset &&
                (port.isCarried || first->shape == port.shape),
            "the entry points '{0}' and '{1}' share the state '{2}' by its name, but differ in its "
            "type or its first value; rename one",
            owner->name, entry.name, port.name);
    }
}

} // namespace tenon
