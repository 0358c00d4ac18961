/// `x[a, :, b]`, to read and to write, where each of `a` and `b` is indices or a mask.

#include "frontend/ops/Indexing.h"
#include "frontend/aten/Pointwise.h"
#include "frontend/aten/memory/Views.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Search.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon::aten {
namespace {

bool isMask(Tensor index) { return index.dtype() == DType::Bool || index.dtype() == DType::U8; }

void requireFit(Tensor mask, Tensor x, int64_t axis) {
  check(axis + mask.rank() <= x.rank(), "it has too many indices for rank {0}", x.rank());
  for (int64_t offset : llvm::seq(mask.rank()))
    require(eq(mask.dim(offset), x.dim(axis + offset)), "a mask of {} does not fit {} at axis {}",
            mask.shape(), x.shape(), axis);
}

/// The elements that a list of indices picks.
class Selection {
public:
  /// An absent index is `:`.
  Selection(Tensor x, ArrayRef<Tensor> given) : sizes(x.shape()) {
    int64_t axis = 0;
    for (Tensor index : given) {
      if (index && isMask(index)) {
        check(index.rank() > 0, "a mask of rank 0 is not supported as an index");
        requireFit(index, x, axis);
        Tensor coordinates = nonZero(index);
        for (int64_t row : llvm::seq(index.rank()))
          add(axis++, pick(coordinates, 0, row));
      } else if (index) {
        add(axis++, index);
      } else {
        ++axis;
      }
    }
    check(axis <= x.rank(), "it has too many indices for rank {0}", x.rank());
    for (Tensor &index : indices)
      index = broadcastTo(index, common);
    // The indices' axes stand where they were if they are adjacent, and otherwise come first.
    if (!axes.empty() && axes.back() - axes.front() + 1 == std::ssize(axes))
      first = axes.front();
    for (auto [position, size] : llvm::enumerate(sizes))
      if (!llvm::is_contained(axes, position))
        shape.push_back(size);
    shape.insert(shape.begin() + first, common.begin(), common.end());
  }

  /// The index in `x` of an element of the selection.
  Dims source(Index index) const {
    Dims result = joined(index.take_front(first), index.drop_front(first + common.size()));
    for (auto [axis, values] : llvm::zip(axes, indices))
      result.insert(result.begin() + axis,
                    checkedIndex(values.at(index.slice(first, common.size())), sizes[axis]));
    return result;
  }

  /// The selection's axes that come from `:`.
  Axes wholeAxes() const {
    Axes whole = axisRange(0, first);
    whole.append(axisRange(first + std::ssize(common), std::ssize(shape)));
    return whole;
  }

  Axes axes;
  Tensors indices;
  Dims shape;

private:
  void add(int64_t axis, Tensor index) {
    check(isInteger(index.dtype()), "indices must be integers or booleans, not {0}", index.dtype());
    axes.push_back(axis);
    indices.push_back(convert(index, DType::I64));
    common = broadcastShapes(common, index.shape());
  }

  Dims sizes;
  Dims common;
  int64_t first = 0;
};

Tensor read(Tensor x, ArrayRef<Tensor> indices) {
  Selection selection(x, indices);
  if (selection.axes.size() == 1)
    return gather(x, selection.indices[0], selection.axes[0]);
  return generate(selection.shape, [&](Index index) { return x.at(selection.source(index)); });
}

/// For the arguments `x, mask, indices, fill`. An index may lie outside where the mask is false.
Tensor readUnderMask(const Call &call) {
  Tensor x = call[0];
  Tensors indices = call.optionalTensors(2);
  for (auto [index, size] : llvm::zip(indices, x.shape()))
    if (index)
      index = clip(convert(index, DType::I64), fromDim(-size), fromDim(size - 1));
  Tensor fill = call.scalar(3, x.dtype());
  if (x.count() == Dim(0))
    return broadcastTo(fill, Selection(x, indices).shape);
  return where(convert(call[1], DType::Bool), read(x, indices), fill);
}

/// A write of one value under one mask needs no positions. Absent for any other write.
Tensor writeUnderMask(Tensor x, ArrayRef<Tensor> indices, Tensor value, bool accumulates) {
  auto isGiven = [](Tensor index) { return bool(index); };
  const Tensor *mask = llvm::find_if(indices, isGiven);
  if (llvm::count_if(indices, isGiven) != 1 || !isMask(*mask) || value.count() != Dim(1))
    return {};
  int64_t axis = mask - indices.begin();
  requireFit(*mask, x, axis);
  value = reshape(value, {});
  return where(alignAt(convert(*mask, DType::Bool), axis, x.rank()),
               accumulates ? plus(x, value) : value, x);
}

Alias write(const Call &call) {
  Tensor x = call[0];
  Tensors indices = call.optionalTensors(1);
  Tensor values = convert(call[2], x.dtype());
  bool accumulates = call.flag(3);
  Tensor result = writeUnderMask(x, indices, values, accumulates);
  if (!result) {
    Selection selection(x, indices);
    values = squeeze(values, axisRange(0, values.rank() - std::ssize(selection.shape)));
    values = broadcastTo(values, selection.shape);
    auto step = [&](Tensor current, Index index) {
      Dims place = selection.source(index);
      Tensor value = values.at(index);
      return Write{place, accumulates ? plus(current.at(place), widen(value)) : value};
    };
    result = update(accumulates ? widen(x) : x, values.shape(), selection.wholeAxes(), step);
    result = convert(result, x.dtype());
  }
  return {result, orderOfFormat({}, call.alias(0))};
}

Tensor maskedSelect(const Call &call) {
  Dims shape = broadcastShapes(call[0].shape(), call[1].shape());
  Tensor mask = broadcastTo(convert(call[1], DType::Bool), shape);
  return gather(flatten(broadcastTo(call[0], shape)), positionsOf(mask), 0);
}

Tensor maskedScatter(const Call &call) {
  Dims shape = broadcastShapes(call[0].shape(), call[1].shape());
  Tensor positions = positionsOf(broadcastTo(convert(call[1], DType::Bool), shape));
  Tensor source = flatten(call[2]);
  require(le(positions.dim(0), source.dim(0)), "the mask picks {} elements, and the source has {}",
          positions.dim(0), source.dim(0));
  return reshape(scatterElements(flatten(broadcastTo(call[0], shape)), positions,
                                 slice(source, 0, 0, positions.dim(0)), 0, Combine::Replace),
                 shape);
}

} // namespace

void addIndexingRules(Rules &rules) {
  rules.add("index.Tensor index.Tensor_hacked_twin _unsafe_index.Tensor",
            [](const Call &call) { return read(call[0], call.optionalTensors(1)); });
  rules.add("index_put index_put.hacked_twin _index_put_impl _index_put_impl.hacked_twin "
            "_unsafe_index_put _unsafe_index_put.hacked_twin",
            Strides::Given, write);
  rules.add("_unsafe_masked_index", readUnderMask);
  rules.add("masked_select", maskedSelect);
  rules.add("masked_scatter", Strides::Contiguous, maskedScatter);
  rules.add("put", [](const Call &call) {
    return reshape(scatterElements(flatten(call[0]), flatten(call[1]), flatten(call[2]), 0,
                                   call.flag(3) ? Combine::Add : Combine::Replace),
                   call[0].shape());
  });
  rules.add("take", [](const Call &call) { return gather(flatten(call[0]), call[1], 0); });
}

} // namespace tenon::aten
