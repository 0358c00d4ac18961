/// The views that all of PyTorch's are made of. Each checks its arguments. Axes may be negative.

#pragma once

#include "frontend/aten/memory/Alias.h"

namespace tenon::aten {

/// Always shares memory. `shape` has no -1.
Alias viewAs(const Alias &x, ArrayRef<Dim> shape);
/// Without `axes`, which are counted from the start and have size 1.
Alias squeezed(const Alias &x, ArrayRef<int64_t> axes);
/// With a new axis of size 1, which is `axis` of the result.
Alias unsqueezed(const Alias &x, int64_t axis);
/// Shares memory where PyTorch's `reshape` does.
Alias reshaped(const Alias &x, ArrayRef<Dim> shape);
/// Shares memory where `x` is dense in that `order` of its axes.
Alias contiguous(const Alias &x, ArrayRef<int64_t> order);

Alias permuted(const Alias &x, ArrayRef<int64_t> permutation);
/// The caller sees to it that the elements lie inside `x`.
Alias sliced(const Alias &x, int64_t axis, Dim start, Dim size, Dim step = 1);
/// `x[start:end:step]`, where the step is positive.
Alias slicedAsInPython(const Alias &x, int64_t axis, Dim start, Dim end, Dim step);
Alias selected(const Alias &x, int64_t axis, Dim position);
/// A size of -1 keeps the axis as it is.
Alias expanded(const Alias &x, ArrayRef<Dim> shape);
Alias diagonal(const Alias &x, Dim offset, int64_t rows, int64_t columns);
/// Windows along `axis`, with their elements on a new last axis.
Alias unfolded(const Alias &x, int64_t axis, Dim size, Dim step);
/// A view of the storage of `x`. Without an `offset`, it starts where `x` does.
Alias strided(const Alias &x, ArrayRef<Dim> shape, ArrayRef<Dim> strides,
              std::optional<Dim> offset);
Alias reinterpreted(const Alias &x, DType dtype);

/// Throws if the layout of `x` is not known.
const Layout &layoutOf(const Alias &x);

/// The order in memory of a pointwise op's result, if it can be told.
std::optional<Axes> orderFollowing(ArrayRef<const Alias *> operands, ArrayRef<Dim> shape);
/// The order that a `torch.memory_format` stands for. The default is that of `like`.
std::optional<Axes> orderOfFormat(std::optional<int64_t> format, const Alias &like);

} // namespace tenon::aten
