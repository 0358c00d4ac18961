#include "frontend/aten/memory/Layout.h"

#include "frontend/ops/Shapes.h"

namespace tenon::aten {
namespace {

/// For each axis, how many elements the axes after it have.
Dims innerCounts(ArrayRef<Dim> shape) {
  return Layout::dense(shape, axisRange(0, std::ssize(shape))).strides;
}

Dim choose(Dim truth, Dim a, Dim b) { return simplify(select(truth - 1, a, b)); }

Axes longAxes(ArrayRef<Dim> shape) {
  Axes axes = axisRange(0, std::ssize(shape));
  llvm::erase_if(axes, [&](int64_t axis) { return shape[axis] == Dim(1); });
  return axes;
}

} // namespace

Dim indicate(Condition condition) {
  Proof proof = prove(condition);
  return proof == Proof::Unknown ? simplify(condition.indicator()) : Dim(proof == Proof::Yes);
}

Layout Layout::dense(ArrayRef<Dim> shape, ArrayRef<int64_t> order) {
  Layout layout{Dims(shape.size()), 0, Sizes(shape.size())};
  Dim count = 1;
  for (int64_t depth = std::ssize(order) - 1; depth >= 0; --depth) {
    layout.strides[order[depth]] = count;
    (*layout.depths)[order[depth]] = depth;
    count = shape[order[depth]] == Dim(0) ? count : count * shape[order[depth]];
  }
  return layout;
}

std::optional<Axes> Layout::order(ArrayRef<Dim> shape) const {
  Axes places = longAxes(shape);
  Axes result = axisRange(0, std::ssize(shape));
  if (places.size() < 2)
    return result;
  if (!depths)
    return std::nullopt;
  Axes sorted = places;
  llvm::sort(sorted, [&](int64_t a, int64_t b) {
    return std::pair((*depths)[a], a) < std::pair((*depths)[b], b);
  });
  // A broadcast axis has no place among the others.
  if (sorted != places && llvm::any_of(places, [&](int64_t a) { return strides[a] == Dim(0); }))
    return std::nullopt;
  for (auto [place, axis] : llvm::zip(places, sorted))
    result[place] = axis;
  return result;
}

Dim Layout::isDense(ArrayRef<Dim> shape, ArrayRef<int64_t> order) const {
  Dim all = 1;
  for (auto [size, stride, wanted] : llvm::zip(shape, strides, dense(shape, order).strides))
    all = min(all, max(indicate(eq(size, 1)), indicate(eq(stride, wanted))));
  return simplify(all);
}

Dim Layout::canView(ArrayRef<Dim> from, ArrayRef<Dim> to) const {
  if (product(from) == Dim(0))
    return 1;
  // Wherever an axis does not continue the one inside it, the new shape must have a boundary too.
  Dims inner = innerCounts(from);
  Dims boundaries = innerCounts(to);
  Dim all = 1;
  Dim continued = 0;
  Axes axes = longAxes(from);
  for (int64_t axis : llvm::reverse(axes)) {
    Dim isUnit = indicate(eq(from[axis], 1));
    Dim fits = max(isUnit, indicate(eq(strides[axis], continued)));
    fits = max(fits, indicate(eq(inner[axis], 1)));
    for (Dim boundary : boundaries)
      if (fits != Dim(1))
        fits = simplify(max(fits, indicate(eq(boundary, inner[axis]))));
    all = min(all, fits);
    Dim span = from[axis] * strides[axis];
    continued =
        continued == Dim(0) || continued == strides[axis] ? span : choose(isUnit, continued, span);
  }
  return simplify(all);
}

Layout Layout::viewedAs(ArrayRef<Dim> from, ArrayRef<Dim> to) const {
  Layout result = dense(to, axisRange(0, std::ssize(to)));
  result.offset = offset;
  if (product(from) == Dim(0))
    return from == to ? *this : result;
  if (isDense(from, axisRange(0, std::ssize(from))) != Dim(1))
    findStrides(result, from, to);
  // No step is taken along an axis of size 1, but an empty slice of it moves the offset by one.
  Dim span = strides.empty() ? 1 : strides.back();
  for (int64_t axis = std::ssize(to) - 1; axis >= 0; --axis) {
    if (to[axis] == Dim(1))
      result.strides[axis] = span;
    span = result.strides[axis] * to[axis];
  }
  return result;
}

void Layout::findStrides(Layout &result, ArrayRef<Dim> from, ArrayRef<Dim> to) const {
  Axes before = longAxes(from);
  Axes after = longAxes(to);
  if (llvm::equal(before, after, [&](int64_t a, int64_t b) { return from[a] == to[b]; })) {
    if (!depths)
      result.depths.reset();
    for (auto [old, axis] : llvm::zip(before, after)) {
      result.strides[axis] = strides[old];
      if (depths)
        (*result.depths)[axis] = (*depths)[old];
    }
    return;
  }

  if (order(from) != axisRange(0, std::ssize(from)))
    result.depths.reset();
  // A step along a new axis is a multiple of one along the outermost old axis that it moves.
  Dims inner = innerCounts(from);
  for (Dim &stride : result.strides) {
    Dim skipped = std::exchange(stride, 0);
    for (int64_t axis : llvm::reverse(before)) {
      Dim moves = min(indicate(ge(skipped, inner[axis])), indicate(ne(from[axis], 1)));
      stride = choose(moves, floorDiv(strides[axis] * skipped, max(inner[axis], 1)), stride);
    }
  }
}

} // namespace tenon::aten
