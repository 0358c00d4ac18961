#include "frontend/ops/Shapes.h"

#include "support/Limits.h"

namespace tenon {
namespace {

/// `dim`, or a symbol for it where the builder would put one in a type.
Dim settled(Dim dim) { return bind(fromDim(dim)); }

/// The size that completes `known` to as many elements as `shape` has.
Dim remainingSize(Dims shape, ArrayRef<Dim> known) {
  // Cancelling first keeps the answer right where a shared dim is 0.
  Dim divisor = 1;
  for (Dim dim : known) {
    auto *same = llvm::find(shape, dim);
    if (same != shape.end())
      shape.erase(same);
    else
      divisor = divisor * dim;
  }
  Dim count = product(shape);
  if (divisor != Dim(0))
    if (Division division = dividePolynomials(count, divisor); division.remainder == Dim(0))
      return division.quotient;
  require(ge(divisor, 1), "-1 has no one meaning beside a size of 0");
  Dim shared = commonFactor(count, divisor);
  return settled(floorDiv(dividePolynomials(count, shared).quotient,
                          max(dividePolynomials(divisor, shared).quotient, 1)));
}

/// The meaning of an entry of a target shape, where 0 stands for `copied`.
Dim copyIfZero(Dim entry, Dim copied) {
  if (entry == Dim(0) || entry == copied)
    return copied;
  if (!proves(ge(entry, 0)))
    return select(entry - 1, entry, select(entry, copied, entry));
  if (dividePolynomials(copied, entry).remainder == Dim(0))
    return entry;
  // An entry that comes from shapes is taken as written: a choice would nest in every layer.
  require(le(min(copied, 1), entry),
          "a size in the new shape is 0, which ONNX takes to mean the input's size there, {}",
          copied);
  return entry;
}

} // namespace

int64_t normalizeAxis(int64_t axis, int64_t rank) {
  check(axis >= -rank && axis < rank, "the axis {0} is out of range for rank {1}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Axes normalizeAxes(ArrayRef<int64_t> axes, int64_t rank) {
  Axes result;
  for (int64_t axis : axes) {
    axis = normalizeAxis(axis, rank);
    if (llvm::is_contained(result, axis))
      fail("the axes {0} name one twice", bracketed(axes));
    result.push_back(axis);
  }
  return result;
}

Axes axisRange(int64_t first, int64_t end) {
  return llvm::to_vector<4>(llvm::seq(first, std::max(first, end)));
}

void checkLeastRank(Tensor x, int64_t least, StringRef subject) {
  check(x.rank() >= least, "{0} must have at least rank {1}", subject, least);
}

Dims dimsOf(ArrayRef<int64_t> sizes) { return {sizes.begin(), sizes.end()}; }

Dims replaced(ArrayRef<Dim> dims, int64_t position, Dim dim) {
  Dims result(dims);
  result[position] = dim;
  return result;
}

Dims without(ArrayRef<Dim> dims, int64_t position) {
  return joined(dims.take_front(position), dims.drop_front(position + 1));
}

Dims unravel(Dim position, ArrayRef<Dim> shape) {
  Dims index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    Dim size = simplify(max(shape[axis], 1));
    index[axis] = axis == 0 ? position : mod(position, size);
    position = floorDiv(position, size);
  }
  return index;
}

Dim ravel(Index index, ArrayRef<Dim> shape) {
  Dim position = 0;
  for (auto [entry, size] : llvm::zip(index, shape))
    position = position * size + entry;
  return position;
}

Tensor integerVector(ArrayRef<int64_t> values) {
  return constant(Array::ofIntegers(DType::I64, {std::ssize(values)}, values));
}

std::optional<Sizes> constantIntegers(Tensor x) {
  if (x.count() == Dim(0))
    return Sizes();
  std::optional<Dims> dims = x.carried();
  if (!dims)
    return std::nullopt;
  Sizes values;
  for (Dim dim : *dims) {
    std::optional<int64_t> value = simplify(dim).constant();
    if (!value)
      return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

Dim bindSize(Tensor scalar) {
  Dim size = bind(scalar);
  require(ge(size, 0), "{} cannot be a size", size);
  require(le(size, largestSize), "{} is too large a size", size);
  return size;
}

Dim divideEvenly(Dim total, Dim parts, StringRef subject) {
  require(ge(parts, 1), "{} cannot be divided into {} parts", subject, parts);
  Dim quotient = simplify(floorDiv(total, max(parts, 1)));
  require(eq(quotient * parts, total), "{}, {}, is not a multiple of {}", subject, total, parts);
  return quotient;
}

Tensor flatten(Tensor x) { return reshape(x, {x.count()}); }

Tensor mergeAxes(Tensor x, int64_t first, int64_t end) {
  Dims shape = x.shape();
  ArrayRef<Dim> dims = shape;
  return reshape(x, joined(dims.take_front(first), product(dims.slice(first, end - first)),
                           dims.drop_front(end)));
}

Tensor splitAxis(Tensor x, int64_t axis, ArrayRef<Dim> parts) {
  axis = x.axis(axis);
  require(eq(x.dim(axis), product(parts)), "an axis of {} cannot be split into {}", x.dim(axis),
          parts);
  Dims shape = x.shape();
  return reshape(
      x, joined(ArrayRef(shape).take_front(axis), parts, ArrayRef(shape).drop_front(axis + 1)));
}

Tensor reshapeInferring(Tensor x, ArrayRef<Dim> target, bool zeroCopies) {
  checkRank(target.size());
  if (llvm::count(target, Dim(-1)) > 1)
    fail("the new shape {0} has more than one -1", bracketed(target));
  bool hasLiteral = llvm::is_contained(target, Dim(-1));
  Dims shape;
  for (auto [axis, entry] : llvm::enumerate(target)) {
    require(ge(entry, hasLiteral && entry != Dim(-1) ? 0 : -1),
            "the new shape {} has a negative size", target);
    bool copies = zeroCopies && static_cast<int64_t>(axis) < x.rank();
    shape.push_back(simplify(copies ? copyIfZero(entry, x.dim(axis)) : entry));
  }

  // Any entry whose sign is not known may turn out to be the -1.
  Dims known;
  Dim inferredCount = 0;
  for (Dim entry : shape) {
    if (entry != Dim(-1))
      known.push_back(simplify(select(entry, entry, 1)));
    inferredCount = inferredCount + simplify(select(entry, 0, 1));
  }
  if (hasLiteral) {
    *llvm::find(shape, Dim(-1)) = remainingSize(x.shape(), known);
  } else if (inferredCount != Dim(0)) {
    require(le(inferredCount, 1), "the new shape {} has more than one -1", target);
    Dim remaining = floorDiv(x.count(), max(product(known), 1));
    for (Dim &entry : shape)
      entry = simplify(select(entry, entry, remaining));
  }
  require(eq(product(shape), x.count()), "cannot reshape {} to {}", x.shape(), target);
  return reshape(x, shape);
}

Tensor alignAt(Tensor x, int64_t axis, int64_t rank) {
  check(axis + x.rank() <= rank, "{0} does not fit at axis {1} of rank {2}", x, axis, rank);
  return reshape(x, joined(Dims(axis, 1), x.shape(), Dims(rank - axis - x.rank(), 1)));
}

Tensor stack(ArrayRef<Tensor> parts, int64_t axis) {
  return concat(llvm::map_to_vector(parts, [&](Tensor part) { return unsqueeze(part, axis); }),
                axis);
}

Tensor tile(Tensor x, ArrayRef<Dim> repeats) {
  check(std::ssize(repeats) == x.rank(), "it has {0} repeats for {1} axes", repeats.size(),
        x.rank());
  Dims spaced;
  Dims repeated;
  Dims result;
  for (auto [times, size] : llvm::zip(repeats, x.shape())) {
    require(ge(times, 0), "the repeats {} cannot be negative", repeats);
    if (times != Dim(1)) {
      spaced.push_back(1);
      repeated.push_back(times);
    }
    spaced.push_back(size);
    repeated.push_back(size);
    result.push_back(times * size);
  }
  return reshape(broadcastTo(reshape(x, spaced), repeated), result);
}

Tensor repeatEach(Tensor x, int64_t axis, Dim times) {
  axis = x.axis(axis);
  Tensor spaced = unsqueeze(x, axis + 1);
  return mergeAxes(broadcastTo(spaced, replaced(spaced.shape(), axis + 1, times)), axis, axis + 2);
}

} // namespace tenon
