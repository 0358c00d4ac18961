#include "frontend/aten/memory/Views.h"

#include "frontend/ops/Bits.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"
#include "frontend/scopes/Scopes.h"

namespace tenon::aten {
namespace {

constexpr llvm::StringLiteral unknownStrides =
    "a reshape or contiguous() copies or not by strides that PyTorch does not promise";

template <typename List> List picked(const List &list, ArrayRef<int64_t> positions) {
  return llvm::map_to_vector<4>(positions, [&](int64_t position) { return list[position]; });
}

Axes inverseOf(ArrayRef<int64_t> permutation) {
  Axes inverse(permutation.size());
  for (auto [position, axis] : llvm::enumerate(permutation))
    inverse[axis] = position;
  return inverse;
}

/// A view that the core has no op for.
View gathering(const Dims &shape, std::function<Dims(Index)> source, bool mayOverlap) {
  auto read = [=](Tensor base) {
    return generate(shape, [&](Index index) { return base.at(source(index)); });
  };
  return {read, std::move(source), nullptr, mayOverlap};
}

void pickAxes(Layout &layout, ArrayRef<int64_t> axes) {
  layout.strides = picked(layout.strides, axes);
  if (layout.depths)
    layout.depths = picked(*layout.depths, axes);
}

/// A view of all of `x`, in row-major order.
Alias withSameElements(const Alias &x, const Dims &to, function_ref<void(Layout &)> rearrange) {
  Dims from = x.shape();
  if (from != to)
    return x.viewed({[=](Tensor base) { return reshape(base, to); },
                     [=](Index index) { return indexAfterReshape(index, to, from); },
                     [=](Tensor view) { return reshape(view, from); }},
                    rearrange);
  Alias result = x;
  if (result.layout)
    rearrange(*result.layout);
  return result;
}

/// `view` where `shares` is 1, and a copy of it where that is 0.
Alias viewOrCopy(const Alias &view, std::optional<Dim> shares, const Axes &order) {
  if (shares == Dim(1) || !Memory::current().tracksLayouts)
    return view;
  Alias copy(view.read(), order);
  if (!shares)
    copy.storage->mayShare(view, unknownStrides);
  else if (*shares != Dim(0))
    copy.storage->sharesIf(view, holds(ge(*shares, 1)));
  return copy;
}

/// A bound of a slice, counted from the start and moved inside the axis.
Dim placeOn(Dim size, Dim bound) {
  if (std::optional<int64_t> value = bound.constant(); value && *value >= largestSize)
    return size;
  else if (value && *value <= -largestSize)
    return 0;
  if (proves(ge(bound, 0)))
    return simplify(min(bound, size));
  return simplify(select(bound, min(bound, size), max(min(bound, 0) + size, 0)));
}

int64_t realAxis(const Alias &x, int64_t axis) {
  check(x.rank() > 0, "a tensor of rank 0 has no axis to take elements from");
  return x.axis(axis);
}

} // namespace

Alias viewAs(const Alias &x, ArrayRef<Dim> shape) {
  Dims to = llvm::map_to_vector<4>(shape, simplify);
  return withSameElements(x, to, [&](Layout &layout) { layout = layout.viewedAs(x.shape(), to); });
}

Alias squeezed(const Alias &x, ArrayRef<int64_t> axes) {
  Axes kept = axisRange(0, x.rank());
  llvm::erase_if(kept, [&](int64_t axis) { return llvm::is_contained(axes, axis); });
  return withSameElements(x, picked(x.shape(), kept),
                          [&](Layout &layout) { pickAxes(layout, kept); });
}

Alias unsqueezed(const Alias &x, int64_t axis) {
  axis = normalizeAxis(axis, x.rank() + 1);
  Dims shape = x.shape();
  shape.insert(shape.begin() + axis, 1);
  return withSameElements(x, shape, [&](Layout &layout) {
    Dim stride = axis == x.rank() ? 1 : shape[axis + 1] * layout.strides[axis];
    layout.strides.insert(layout.strides.begin() + axis, stride);
    if (layout.depths)
      layout.depths->insert(layout.depths->begin() + axis, -1);
  });
}

Alias reshaped(const Alias &x, ArrayRef<Dim> shape) {
  Alias view = viewAs(x, shape);
  Axes order = axisRange(0, view.rank());
  auto isLong = [](Dim dim) { return dim != Dim(1); };
  if (llvm::filter_to_vector(x.shape(), isLong) == llvm::filter_to_vector(view.shape(), isLong))
    return view;
  if (!x.layout) {
    Alias result = viewOrCopy(view, std::nullopt, order);
    result.layout.reset();
    return result;
  }
  Dim shares = x.layout->canView(x.shape(), view.shape());
  Alias result = viewOrCopy(view, shares, order);
  if (!shares.constant()) {
    for (auto [stride, viewed] : llvm::zip(result.layout->strides, view.layout->strides))
      stride = simplify(select(shares - 1, viewed, stride));
    if (view.layout->order(view.shape()) != order)
      result.layout->depths.reset();
  }
  return result;
}

Alias contiguous(const Alias &x, ArrayRef<int64_t> order) {
  if (!x.layout)
    return viewOrCopy(x, std::nullopt, Axes(order));
  // All that is empty is contiguous.
  bool isEmpty = llvm::is_sorted(order) && product(x.shape()) == Dim(0);
  return viewOrCopy(x, isEmpty ? 1 : x.layout->isDense(x.shape(), order), Axes(order));
}

Alias permuted(const Alias &x, ArrayRef<int64_t> permutation) {
  check(std::ssize(permutation) == x.rank(), "{0} is no order of {1} axes", bracketed(permutation),
        x.rank());
  Axes order = normalizeAxes(permutation, x.rank());
  Axes inverse = inverseOf(order);
  return x.viewed({[=](Tensor base) { return transpose(base, order); },
                   [=](Index index) { return picked(Dims(index), inverse); },
                   [=](Tensor view) { return transpose(view, inverse); }},
                  [&](Layout &layout) { pickAxes(layout, order); });
}

Alias sliced(const Alias &x, int64_t axis, Dim start, Dim size, Dim step) {
  axis = realAxis(x, axis);
  if (start == Dim(0) && step == Dim(1) && simplify(size) == x.shape()[axis])
    return x;
  return x.viewed({[=](Tensor base) { return slice(base, axis, start, size, step); },
                   [=](Index index) { return replaced(index, axis, start + index[axis] * step); }},
                  [&](Layout &layout) {
                    layout.offset = layout.offset + start * layout.strides[axis];
                    layout.strides[axis] = layout.strides[axis] * step;
                  });
}

Alias slicedAsInPython(const Alias &x, int64_t axis, Dim start, Dim end, Dim step) {
  require(ge(step, 1), "the step of a slice must be positive, not {}", step);
  step = simplify(min(step, largestSize));
  Dim size = x.shape()[realAxis(x, axis)];
  Dim first = placeOn(size, start);
  Dim length = simplify(ceilDiv(max(placeOn(size, end) - first, 0), step));
  if (length != Dim(1))
    return sliced(x, axis, first, length, step);
  // The step picks nothing here, but stays in the stride.
  Alias result = sliced(x, axis, first, 1);
  if (result.layout && !proves(gt(step, INT32_MAX)))
    result.layout->strides[x.axis(axis)] = result.layout->strides[x.axis(axis)] * step;
  return result;
}

Alias selected(const Alias &x, int64_t axis, Dim position) {
  axis = realAxis(x, axis);
  Dim place = checkedIndex(fromDim(position), x.shape()[axis]);
  return squeezed(sliced(x, axis, place, 1), axis);
}

Alias expanded(const Alias &x, ArrayRef<Dim> shape) {
  Dims from = x.shape();
  check(shape.size() >= from.size(), "cannot expand {0} to {1}", bracketed(from), bracketed(shape));
  size_t added = shape.size() - from.size();
  Dims to(shape);
  for (auto [size, old] : llvm::zip(llvm::drop_begin(to, added), from))
    size = simplify(select(size, size, select(size + 1, old, size)));
  if (from == to)
    return x;
  // 1 on an axis that is kept, and 0 on one that is repeated.
  Dims keeps;
  for (auto [size, old] : llvm::zip(llvm::drop_begin(to, added), from))
    keeps.push_back(proves(eq(size, old)) ? 1 : indicate(ne(old, 1)));
  auto scaled = [keeps](ArrayRef<Dim> dims) {
    Dims result(dims.take_back(keeps.size()));
    for (auto [dim, kept] : llvm::zip(result, keeps))
      dim = dim * kept;
    return result;
  };
  return x.viewed({[=](Tensor base) { return broadcastTo(base, to); }, scaled, nullptr, true},
                  [&](Layout &layout) {
                    layout.strides = joined(Dims(added, 0), scaled(layout.strides));
                    for (size_t axis = added; axis > 0 && !from.empty(); --axis)
                      if (to[axis - 1] == Dim(1))
                        layout.strides[axis - 1] = to[axis] * layout.strides[axis];
                    if (layout.depths)
                      layout.depths->insert(layout.depths->begin(), added, -1);
                  });
}

Alias diagonal(const Alias &x, Dim offset, int64_t rows, int64_t columns) {
  Axes pair = normalizeAxes({rows, columns}, x.rank());
  Axes order = axisRange(0, x.rank());
  llvm::erase_if(order, [&](int64_t axis) { return llvm::is_contained(pair, axis); });
  order.append(pair);
  Alias matrices = permuted(x, order);
  Dim row = simplify(max(-offset, 0));
  Dim column = simplify(max(offset, 0));
  Dims shape = matrices.shape();
  Dim width = shape.pop_back_val();
  shape.back() = simplify(max(min(shape.back() - row, width - column), 0));
  auto source = [=](Index index) {
    return joined(index.drop_back(), {index.back() + row, index.back() + column});
  };
  return matrices.viewed(gathering(shape, source, false), [&](Layout &layout) {
    Dim across = layout.strides.pop_back_val();
    // Unlike an empty slice, an empty diagonal stays where it is.
    Dim distance = row * layout.strides.back() + column * across;
    layout.offset = layout.offset + simplify(select(shape.back() - 1, distance, 0));
    layout.strides.back() = layout.strides.back() + across;
    layout.depths.reset();
  });
}

Alias unfolded(const Alias &x, int64_t axis, Dim size, Dim step) {
  axis = x.axis(axis);
  if (x.rank() == 0)
    return selected(unfolded(viewAs(x, Dim(1)), 0, size, step), 0, 0);
  Dims shape = x.shape();
  require(ge(step, 1), "the step must be positive, not {}", step);
  for (Condition fits : {ge(size, 0), le(size, shape[axis])})
    require(fits, "a window of {} does not fit an axis of {}", size, shape[axis]);
  shape[axis] = simplify(floorDiv(shape[axis] - size, step) + 1);
  auto source = [=](Index index) {
    return replaced(index.drop_back(), axis, index[axis] * step + index.back());
  };
  return x.viewed(gathering(joined(shape, size), source, !proves(le(size, step))),
                  [&](Layout &layout) {
                    layout.strides.push_back(Dim(layout.strides[axis]));
                    layout.strides[axis] = layout.strides[axis] * step;
                    layout.depths.reset();
                  });
}

Alias strided(const Alias &x, ArrayRef<Dim> shape, ArrayRef<Dim> givenStrides,
              std::optional<Dim> offset) {
  check(shape.size() == givenStrides.size(), "it has {0} sizes and {1} strides", shape.size(),
        givenStrides.size());
  Dim first = offset.value_or(layoutOf(x).offset);
  x.storage->requireOwnMemory();
  Alias whole = x.whole();
  layoutOf(whole);
  check(whole.dtype() == x.dtype(), "it is not supported on a view of another dtype");
  Dim count = product(whole.shape());
  Alias flat = viewAs(permuted(whole, *whole.storage->order), count);

  Dims strides(givenStrides);
  Dim last = first;
  Dim hasElements = 1;
  for (auto [size, stride] : llvm::zip(shape, strides)) {
    require(ge(stride, 0), "the strides {} must not be negative", strides);
    last = last + (size - 1) * stride;
    hasElements = min(hasElements, size);
  }
  require(ge(first, 0), "the offset {} must not be negative", first);
  require(le(min(hasElements, last + 1 - count), 0),
          "the sizes {} and strides {} from {} reach beyond a storage of {} elements", shape,
          strides, first, count);
  auto source = [=](Index index) {
    Dim position = first;
    for (auto [entry, stride] : llvm::zip(index, strides))
      position = position + entry * stride;
    return Dims{position};
  };
  return flat.viewed(gathering(Dims(shape), source, true), [&](Layout &layout) {
    layout = {strides, first, std::nullopt};
    if (Axes order = axisRange(0, std::ssize(shape)); layout.isDense(shape, order) == Dim(1))
      layout.depths = order;
  });
}

Alias reinterpreted(const Alias &x, DType dtype) {
  DType old = x.dtype();
  if (old == dtype)
    return x;
  View view{[=](Tensor base) { return reinterpretBits(base, dtype); }, nullptr,
            [=](Tensor bits) { return reinterpretBits(bits, old); }};
  bool keepsElements = bytesOf(old) == bytesOf(dtype);
  if (keepsElements && old != DType::Bool && dtype != DType::Bool)
    view.source = [](Index index) { return Dims(index); };
  Alias result = x.viewed(view, [](Layout &) {});
  if (!keepsElements)
    result.layout.reset();
  return result;
}

const Layout &layoutOf(const Alias &x) {
  if (!x.layout)
    fail("it depends on strides that PyTorch does not promise; call "
         ".clone(memory_format=torch.contiguous_format) on its input first");
  return *x.layout;
}

std::optional<Axes> orderFollowing(ArrayRef<const Alias *> operands, ArrayRef<Dim> shape) {
  bool isFirst = true;
  for (const Alias *operand : operands) {
    Dims sizes = operand->shape();
    if (llvm::count_if(sizes, [](Dim size) { return size != Dim(1); }) < 2)
      continue;
    std::optional<Axes> order = operand->layout ? operand->layout->order(sizes) : std::nullopt;
    // The first operand decides, if it has something to say about every axis.
    if (order && isFirst && sizes == shape && !llvm::is_contained(operand->layout->strides, Dim(0)))
      return order;
    if (!order || !llvm::is_sorted(*order))
      return std::nullopt;
    isFirst = false;
  }
  return axisRange(0, std::ssize(shape));
}

std::optional<Axes> orderOfFormat(std::optional<int64_t> format, const Alias &like) {
  enum : uint8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };
  if (format.value_or(Preserve) == Preserve)
    return orderFollowing(&like, like.shape());
  Axes order = axisRange(0, like.rank());
  if (format == Contiguous)
    return order;
  check((format == ChannelsLast && like.rank() == 4) ||
            (format == ChannelsLast3d && like.rank() == 5),
        "the memory format {0} does not fit rank {1}", *format, like.rank());
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

} // namespace tenon::aten
