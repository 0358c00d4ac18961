#include "exporters/stablehlo/Lowering.h"
#include "exporters/whole/Rewriting.h"

namespace tenon::stablehlo {

void Lowering::defineAs(Value result, const View &input, ArrayRef<int64_t> axes) {
  define(result, input.under(axes));
}

/// The axes that may have another size than 1.
static Axes longAxes(ArrayRef<Dim> shape) {
  Axes axes = firstAxes(shape.size());
  llvm::erase_if(axes, [&](int64_t axis) { return shape[axis] == 1; });
  return axes;
}

void Lowering::lower(ReshapeOp op) {
  View input = viewOf(op.getInput());
  ArrayRef<Dim> from = shapeOf(op.getInput());
  Axes given = longAxes(from), wanted = longAxes(shapeOf(op));
  Dims before = sourceShape(given, from), after = sourceShape(wanted, shapeOf(op));
  if (input.axes.empty())
    return define(op, input);
  if (before == after) {
    Axes axes(from.size(), noAxis);
    for (auto [old, axis] : llvm::zip_equal(given, wanted))
      axes[old] = axis;
    return defineAs(op, input, axes);
  }
  if (isStatic(shapeOf(op)) || usesDynamicOps)
    return define(op, tensors.reshape(whole(op.getInput()), from, shapeOf(op)));
  define(op, View{tensors.reshape(along(op.getInput(), given), before, after), wanted});
}

void Lowering::lower(BroadcastOp op) {
  ArrayRef<Dim> from = shapeOf(op.getInput());
  size_t added = shapeOf(op).size() - from.size();
  View input = viewOf(op.getInput());
  Axes axes;
  for (auto [axis, size, wanted] : llvm::enumerate(from, shapeOf(op).drop_front(added)))
    axes.push_back(facts.proves(eq(size, wanted)) ? static_cast<int64_t>(added + axis) : noAxis);
  defineAs(op, input, axes);
}

void Lowering::lower(SliceOp op) {
  // An axis that the input only repeats along needs no cut.
  View input = viewOf(op.getInput());
  Dims starts, steps;
  Axes reversed;
  for (auto [own, axis] : llvm::enumerate(input.axes)) {
    bool goesBack = axis != noAxis && op.getSteps()[axis] == -1;
    starts.push_back(axis == noAxis ? 0 : op.getStarts()[axis]);
    steps.push_back(axis == noAxis || goesBack ? 1 : op.getSteps()[axis]);
    if (goesBack) {
      starts.back() = facts.simplify(starts.back() - shapeOf(op)[axis] + 1);
      reversed.push_back(static_cast<int64_t>(own));
    }
  }
  Value part = tensors.slice(input.source, sourceShape(input.axes, shapeOf(op.getInput())), starts,
                             sourceShape(input.axes, shapeOf(op)), steps);
  if (!reversed.empty())
    part = code.hlo("reverse", part, part.getType(), code.list("dimensions", reversed));
  define(op, View{part, input.axes});
}

void Lowering::lower(ConcatOp op) {
  Dims shape(shapeOf(op));
  Dim &length = shape[op.getAxis()] = 0;
  Values parts;
  for (Value part : op.getParts())
    if (!hasNoElements(shapeOf(part))) {
      parts.push_back(whole(part));
      length = length + shapeOf(part)[op.getAxis()];
    }
  // IREE 3.14 takes a vector with a part that is made of sizes for a shape, which must be static.
  for (Value &part : parts)
    if (shape.size() == 1 && !length.constant() && tensorTypeOf(part).hasStaticShape())
      part = code.barrier(part);
  define(op, code.hlo("concatenate", parts, tensorType(shape, types.element(dtypeOf(op))),
                      code.number("dimension", op.getAxis())));
}

} // namespace tenon::stablehlo
