#include "exporters/linalg/Lowering.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace tenon::linalg {

void Lowering::defineAs(Value result, const View &input, ArrayRef<int64_t> axes) {
  define(result, input.under(axes));
}

/// The axis of `to` for each of `from`, if they differ only in axes of size 1.
static std::optional<Axes> matchAxes(ArrayRef<Dim> from, ArrayRef<Dim> to) {
  Axes axes;
  size_t next = 0;
  for (Dim dim : from) {
    while (dim != 1 && next < to.size() && to[next] == 1)
      ++next;
    if (next < to.size() && to[next] == dim)
      axes.push_back(next++);
    else if (dim == 1)
      axes.push_back(noAxis);
    else
      return std::nullopt;
  }
  bool isAll = llvm::all_of(to.drop_front(next), [](Dim dim) { return dim == 1; });
  return isAll ? std::optional(axes) : std::nullopt;
}

void Lowering::lower(ReshapeOp op) {
  View input = viewOf(op.getInput());
  ArrayRef<Dim> from = shapeOf(op.getInput());
  if (!isTensor(input.source))
    define(op, input);
  else if (std::optional<Axes> axes = matchAxes(from, shapeOf(op)))
    defineAs(op, input, *axes);
  else
    define(op, tensors.reshape(whole(op.getInput()), from, shapeOf(op)));
}

void Lowering::lower(TransposeOp op) {
  defineAs(op, viewOf(op.getInput()), mlir::invertPermutationVector(op.getPermutation()));
}

void Lowering::lower(BroadcastOp op) {
  View input = viewOf(op.getInput());
  ArrayRef<Dim> from = shapeOf(op.getInput());
  size_t added = shapeOf(op).size() - from.size();
  Axes axes, undecided;
  Dims grown(from);
  for (auto [axis, size, wanted] : llvm::enumerate(from, shapeOf(op).drop_front(added))) {
    bool isSame = size == wanted || facts.proves(eq(size, wanted));
    bool isOne = !isSame && facts.proves(eq(size, 1));
    axes.push_back(isOne ? noAxis : static_cast<int64_t>(added + axis));
    if (!isSame && !isOne && llvm::is_contained(input.axes, axis)) {
      undecided.push_back(axis);
      grown[axis] = wanted;
    }
  }

  // No indexing map can say "this axis, unless its size is 1".
  if (!undecided.empty())
    input.source =
        tensors.pointwise(sourceShape(input.axes, grown), elementType(op), {}, [&](ValueRange) {
          Values index = tensors.position(input.axes.size());
          for (auto [entry, axis] : llvm::zip_equal(index, input.axes))
            if (llvm::is_contained(undecided, axis))
              entry = code.select(dims.test(eq(from[axis], 1)), code.index(0), entry);
          return tensors.extract(input.source, index);
        });
  defineAs(op, input, axes);
}

void Lowering::lower(SliceOp op) {
  if (View input = viewOf(op.getInput()); !isTensor(input.source))
    return define(op, input);
  if (!llvm::all_of(op.getSteps(), [](Dim step) { return step.constant() > 0; }))
    return lowerByElements(op);
  // IREE would load these as vectors, which it cannot emulate for a GPU without `i64`.
  if (elementType(op).isInteger(64) && typeOf(op).getSizes() && !shapeOf(op).empty() &&
      shapeOf(op.getInput()).back() != 1 && (shapeOf(op).back() == 1 || op.getSteps().back() != 1))
    return define(
        op, tensors.gathered(viewOf(op.getInput()), op.getStarts(), shapeOf(op), op.getSteps()));
  define(op, tensors.slice(whole(op.getInput()), op.getStarts(), shapeOf(op), op.getSteps()));
}

void Lowering::lower(PadOp op) {
  Value input = whole(op.getInput());
  define(op, tensors.pad(input, shapeOf(op.getInput()), op.getLow(), shapeOf(op),
                         element(op.getValue())));
}

/// A cache starts empty, and Vulkan cannot bind a buffer of no bytes. So such an argument is read
/// as a slice of a tensor that is never empty. The choice is made on entry, once for all layers.
Value Lowering::withMemory(Value part, size_t axis) {
  Dims shape(shapeOf(part));
  Value tensor = whole(part);
  if (!isa<mlir::BlockArgument>(tensor) || tensor.getParentBlock() != code.homeOf({}) ||
      facts.proves(ge(shape[axis], 1)))
    return tensor;
  Value held;
  {
    Code::InsertionGuard guard(code);
    code.setInsertionPointAfter(endOfEntry);
    Value isEmpty = code.compare(Test::Equal, tensors.sizeOf(tensor, axis), code.index(0));
    auto spare = [&](ValueRange) {
      Values sizes;
      for (auto [other, size] : llvm::enumerate(shape))
        if (!size.constant())
          sizes.push_back(other == axis ? code.index(1) : tensors.sizeOf(tensor, other));
      return Values{code.value("tensor.empty", sizes, tensor.getType())};
    };
    held = code.branch(isEmpty, tensor.getType(), spare,
                       [&](ValueRange) { return Values{tensor}; })[0];
    endOfEntry = held.getDefiningOp();
  }
  return tensors.slice(held, Dims(shape.size(), 0), shape);
}

void Lowering::lower(ConcatOp op) {
  Values parts;
  Dims shape(shapeOf(op));
  Dim &length = shape[op.getAxis()];
  length = 0;
  for (Value part : op.getParts())
    if (!hasNoElements(shapeOf(part))) {
      parts.push_back(withMemory(part, op.getAxis()));
      length = length + shapeOf(part)[op.getAxis()];
    }
  if (parts.empty())
    return define(op, tensors.empty(shapeOf(op), elementType(op)));
  define(op, parts.size() == 1
                 ? parts.front()
                 : code.value("tensor.concat", parts, tensorType(shape, elementType(op)),
                              {{"dim", code.getI64IntegerAttr(op.getAxis())}}));
}

} // namespace tenon::linalg
