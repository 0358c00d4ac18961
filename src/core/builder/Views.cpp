#include "core/builder/Builder.h"
#include "support/Limits.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace tenon {
namespace {

/// `shape` as the type of a new tensor.
Dims checkedShape(ArrayRef<Dim> shape) {
  // A rule may split each axis on its way to a result.
  if (shape.size() > 4 * largestRank)
    checkRank(shape.size());
  for (Dim dim : shape)
    require(ge(dim, 0), "the shape {} has a negative size", shape);
  return llvm::map_to_vector<4>(shape, [](Dim dim) { return Builder::current().settle(dim); });
}

/// Marks the `axes` of a tensor of `rank` axes.
SmallVector<bool> markAxes(ArrayRef<int64_t> axes, int64_t rank) {
  SmallVector<bool> marked(rank);
  for (int64_t axis : axes) {
    check(axis >= -rank && axis < rank, "axis {0} is out of range for rank {1}", axis, rank);
    check(!std::exchange(marked[axis < 0 ? axis + rank : axis], true),
          "the axes {0} name one twice", bracketed(axes));
  }
  return marked;
}

/// What it takes for two dims to broadcast. Some, such as `n` and `min(n, 512)`, are 1 only
/// together.
Condition fitTogether(Dim a, Dim b) {
  auto isOneWith = [](Dim given, Dim other) {
    Facts facts = Builder::current().facts();
    facts.assume(eq(given, 1));
    return facts.proves(eq(other, 1));
  };
  bool areRelated =
      a != b && llvm::any_of(a.symbols(), [&](Dim symbol) { return b.mentions(symbol); });
  return areRelated && isOneWith(a, b) && isOneWith(b, a) ? eq(a, b) : broadcastable(a, b);
}

} // namespace

Tensor reshape(Tensor x, ArrayRef<Dim> target) {
  Dims shape = checkedShape(target);
  require(eq(x.count(), product(shape)), "cannot reshape {} to {}", x.shape(), shape);
  Builder &builder = Builder::current();
  shape = builder.facts().simplify(shape);
  while (has<traits::Aliases>(valueOf(x).getDefiningOp()))
    x = tensorOf(valueOf(x).getDefiningOp()->getOperand(0));
  if (x.shape() == shape)
    return builder.refine(x, shape);
  return builder.make<ReshapeOp>(x, shape, x.dtype());
}

Tensor unsqueeze(Tensor x, ArrayRef<int64_t> axes) {
  Dims shape;
  int64_t next = 0;
  for (bool isNew : markAxes(axes, x.rank() + std::ssize(axes)))
    shape.push_back(isNew ? Dim(1) : x.dim(next++));
  return reshape(x, shape);
}

Tensor squeeze(Tensor x, ArrayRef<int64_t> axes) {
  Dims shape;
  SmallVector<bool> removed = markAxes(axes, x.rank());
  for (int64_t axis : llvm::seq(x.rank())) {
    if (removed[axis])
      require(eq(x.dim(axis), 1), "cannot remove axis {} of {}: its size is not 1", axis,
              x.shape());
    else
      shape.push_back(x.dim(axis));
  }
  return reshape(x, shape);
}

Tensor transpose(Tensor x, ArrayRef<int64_t> permutation) {
  check(std::ssize(permutation) == x.rank(), "cannot transpose {0} by {1}", x,
        bracketed(permutation));
  markAxes(permutation, x.rank());
  Axes order = llvm::map_to_vector<4>(permutation, [&](int64_t axis) { return x.axis(axis); });
  if (auto earlier = valueOf(x).getDefiningOp<TransposeOp>())
    return transpose(tensorOf(earlier.getInput()),
                     mlir::applyPermutation(earlier.getPermutation(), order));
  if (llvm::is_sorted(order))
    return x;
  Builder &builder = Builder::current();
  return builder.make<TransposeOp>(builder.simplifyType(x),
                                   mlir::applyPermutation(x.shape(), order), x.dtype(),
                                   builder.attribute("permutation", order));
}

Tensor moveAxis(Tensor x, int64_t from, int64_t to) {
  Axes order = llvm::to_vector<4>(llvm::seq(x.rank()));
  order.erase(order.begin() + x.axis(from));
  order.insert(order.begin() + x.axis(to), x.axis(from));
  return transpose(x, order);
}

Dims broadcastShapes(ArrayRef<Dim> a, ArrayRef<Dim> b) {
  Dims shape(a.size() >= b.size() ? a : b);
  for (auto [result, x, y] : llvm::zip(llvm::reverse(shape), llvm::reverse(a), llvm::reverse(b))) {
    require(fitTogether(x, y), "cannot broadcast {} with {}", a, b);
    result = proves(eq(x, y)) ? x : broadcast(simplify(x), simplify(y));
    if (result != x && result != y)
      result = Builder::current().settle(result);
  }
  return Builder::current().facts().simplify(shape);
}

Tensor broadcastTo(Tensor x, ArrayRef<Dim> target) {
  check(x.rank() <= std::ssize(target), "cannot broadcast {0} to {1}", x, bracketed(target));
  Builder &builder = Builder::current();
  Dims from = x.shape();
  Dims shape = from == target ? from : checkedShape(target);
  for (auto [given, wanted] : llvm::zip(llvm::reverse(from), llvm::reverse(shape)))
    require(broadcastsTo(given, wanted), "cannot broadcast {} to {}", from, shape);
  shape = builder.facts().simplify(shape);
  if (llvm::equal(from, shape, [](Dim a, Dim b) { return proves(eq(a, b)); }))
    return builder.refine(x, shape);
  if (auto earlier = valueOf(x).getDefiningOp<BroadcastOp>())
    x = tensorOf(earlier.getInput());
  return builder.make<BroadcastOp>(x, shape, x.dtype());
}

Tensor slice(Tensor x, int64_t axis, Dim start, Dim size, Dim step) {
  axis = x.axis(axis);
  Builder &builder = Builder::current();
  Dims shape = x.shape();
  Dims starts(x.rank(), 0);
  Dims steps(x.rank(), 1);
  shape[axis] = builder.settle(size);
  starts[axis] = builder.settle(start);
  steps[axis] = shape[axis] == 1 ? Dim(1) : builder.settle(step);
  if (shape == x.shape() && starts[axis] == 0 && steps[axis] == 1)
    return x;
  return builder.make<SliceOp>(
      x, shape, x.dtype(),
      {builder.attribute("starts", starts), builder.attribute("steps", steps)});
}

Tensor pad(Tensor x, ArrayRef<Dim> low, ArrayRef<Dim> high, Tensor value) {
  check(std::ssize(low) == x.rank() && std::ssize(high) == x.rank(),
        "cannot pad {0} by {1} and {2}", x, bracketed(low), bracketed(high));
  check(value.dtype() == x.dtype(), "cannot pad {0} with {1}", x, value);
  Builder &builder = Builder::current();
  Dims shape = x.shape();
  for (auto [size, before, after] : llvm::zip_equal(shape, low, high))
    size = size + before + after;
  shape = checkedShape(shape);
  Dims offsets = builder.facts().simplify(low);
  if (shape == x.shape() && llvm::all_of(offsets, [](Dim dim) { return dim == 0; }))
    return x;
  return builder.make<PadOp>({x, reshape(value, {})}, shape, x.dtype(),
                             builder.attribute("low", offsets));
}

Tensor concat(ArrayRef<Tensor> parts, int64_t axis) {
  check(!parts.empty(), "there is nothing to concatenate");
  Tensor first = parts.front();
  axis = first.axis(axis);
  for (Tensor part : parts) {
    check(part.rank() == first.rank() && part.dtype() == first.dtype(),
          "cannot concatenate {0} and {1}", first, part);
    for (int64_t other : llvm::seq(first.rank()))
      if (other != axis)
        require(eq(first.dim(other), part.dim(other)), "cannot concatenate {} and {} along axis {}",
                first.shape(), part.shape(), axis);
  }

  // One kernel for thousands of parts would take too long to compile. Groups can share theirs.
  constexpr size_t mostParts = 128, groupSize = 32;
  if (parts.size() > mostParts) {
    Tensors groups;
    for (; !parts.empty(); parts = parts.drop_front(std::min(groupSize, parts.size())))
      groups.push_back(concat(parts.take_front(groupSize), axis));
    return concat(groups, axis);
  }

  Dim total = 0;
  for (Tensor part : parts)
    total = total + part.dim(axis);
  Builder &builder = Builder::current();
  Dims shape = first.shape();
  Tensors kept;
  for (Tensor part : parts)
    if (shape[axis] = part.dim(axis); shape[axis] != 0)
      kept.push_back(builder.refine(part, shape));
  if (kept.size() < 2)
    return kept.empty() ? first : kept.front();
  shape[axis] = builder.settle(total);
  return builder.make<ConcatOp>(kept, shape, first.dtype(), builder.attribute("axis", axis));
}

Tensor withShape(Tensor x, ArrayRef<Dim> shape) {
  check(x.rank() == std::ssize(shape), "expected the shape {0}, and found {1}", bracketed(shape),
        x);
  Dims given = x.shape();
  for (auto [dim, wanted] : llvm::zip_equal(given, shape))
    require(eq(dim, wanted), "expected the shape {}, and found {}", shape, given);
  Builder &builder = Builder::current();
  return builder.refine(x, builder.facts().simplify(shape));
}

} // namespace tenon
