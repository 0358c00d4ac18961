/// How the elements of a core tensor lie in TOSA's.
///
/// Each axis of a core tensor is a product of factors, and so is each axis of a TOSA tensor. A
/// reshape, a transpose or a broadcast only regroups the factors. An op that needs a certain layout
/// asks for it. So the transposes between convolutions cancel, and `[batch, seq, 768]` can be held
/// as `[batch*seq, 768]`, which matters because TOSA reshapes to only one dynamic dim.

#pragma once

#include "exporters/tosa/graph/Ops.h"

#include <functional>

namespace tenon::tosa {

/// Factors by their numbers, outermost first.
using Group = SmallVector<int64_t, 4>;
/// The factors of each axis.
using Layout = SmallVector<Group, 4>;

struct Source {
  Wire wire;
  /// The tensor repeats along any factor that is not here.
  Layout layout;
};

using Combine = std::function<Wire(ArrayRef<Wire>)>;

struct View {
  /// The size of each factor.
  Dims sizes;
  Layout axes;
  /// There is none for an empty tensor, and otherwise one, unless there is a `combine`.
  SmallVector<Source, 1> sources;
  /// An elementwise function of the sources, to be computed in the layout that is asked for.
  Combine combine;

  //===--- View.cpp ---===//

  static View of(const Wire &wire);

  bool isEmpty() const { return sources.empty(); }
  Dim sizeOf(const Group &group) const;
  Dims shapeOf(const Layout &layout) const;
  bool isDynamic(int64_t factor) const { return !sizes[factor].constant(); }
  /// Whether the elements may differ along `factor`.
  bool varies(int64_t factor) const;
  /// The layout that costs least. It has only the factors that vary.
  Layout layout() const;
  /// That layout, with those of `factors` that it lacks.
  Layout layoutWith(const Group &factors) const;
  /// The same factors and axes, held in `wire`.
  View heldIn(const Wire &wire, const Layout &layout) const {
    return {sizes, axes, {{wire, layout}}, {}};
  }
  int64_t addFactor(Dim size);

  View reshaped(ArrayRef<Dim> shape) const;
  /// Under dims that are equal to its own.
  View refined(ArrayRef<Dim> shape) const;
  View transposed(ArrayRef<int64_t> permutation) const;
  View broadcasted(ArrayRef<Dim> shape) const;

  //===--- Arrangement.cpp ---===//

  /// The tensor in `target`, which has each factor that varies. One of rank 3 is always possible,
  /// and so is one with at most one dynamic axis. Others may be refused.
  Wire in(const Layout &target) const;
  /// The same, but an axis along which nothing varies has size 1.
  Wire looselyIn(const Layout &target) const;
  /// Whether that takes no more than a copy.
  bool suits(const Layout &target) const;
};

Group flattened(const Layout &layout);
/// `layout` with its axes split wherever the `kind` of their factors changes.
Layout splitBy(const Layout &layout, function_ref<int64_t(int64_t factor)> kind);
/// Gives `views` the same factors, under the same numbers, along `axes`.
void align(llvm::MutableArrayRef<View> views, ArrayRef<int64_t> axes);

} // namespace tenon::tosa
