/// A load in all lanes. An index that walks evenly along an axis is a slice. Indices that depend on
/// the same lanes make one gather together, so that a separable access is a gather for each axis.

#include "dim/Joined.h"
#include "exporters/whole/Lanes.h"
#include "exporters/whole/Rewriting.h"

namespace tenon::exporters {
namespace {

/// Axes of the tensor whose indices depend on lanes that no other axis does.
struct Group {
  Axes axes;
  AxisSet lanes = 0;
  bool isSliced = false;
};

/// In the order of their first axes.
SmallVector<Group> groupsOf(ArrayRef<Tensor> positions) {
  SmallVector<Group> groups;
  for (auto [axis, position] : llvm::enumerate(positions)) {
    Group joint{{static_cast<int64_t>(axis)}, Lanes::axesOf(position)};
    llvm::erase_if(groups, [&](const Group &group) {
      if ((group.lanes & joint.lanes) == 0)
        return false;
      joint.axes.append(group.axes);
      joint.lanes |= group.lanes;
      return true;
    });
    llvm::sort(joint.axes);
    groups.push_back(joint);
  }
  llvm::sort(groups, [](const Group &a, const Group &b) { return a.axes[0] < b.axes[0]; });
  return groups;
}

} // namespace

Tensor gatherClamped(Tensor x, Tensor indices, int64_t axis) {
  Dims none(x.rank(), 0), high = none;
  high[axis] = proves(ge(x.dim(axis), 1)) ? 0 : 1;
  x = pad(x, none, high, zerosOf({}, x.dtype()));
  return gather(x, clampedTo(indices, x.dim(axis)), axis);
}

Tensor Lanes::sliceFor(Tensor x, int64_t axis, Dim index) const {
  std::optional<Run> run = runOf(index);
  if (run ? run->step < -1 : !isUniform(index))
    return {};
  Dim first = run ? run->start : index;
  Dim count = run ? sizes[run->lane] : 1;
  int64_t step = run ? run->step : 1;
  Dim last = first + (count - 1) * step;
  bool isInside =
      proves(ge(step > 0 ? first : last, 0)) && proves(lt(step > 0 ? last : first, x.dim(axis)));
  return isInside ? slice(x, axis, first, count, step) : Tensor();
}

Tensor Lanes::load(Tensor x, ArrayRef<Dim> index) const {
  if (hasNoElements(x.shape()))
    return zerosOf({}, x.dtype());
  if (std::optional<Array> array = x.constant(); array && array->count() == 1)
    return constant(array->viewed(x.dtype(), {}));
  Tensors positions;
  for (auto [entry, size] : llvm::zip_equal(index, x.shape()))
    positions.push_back(position(entry, size));

  SmallVector<Group> groups = groupsOf(positions);
  Axes order, lanes;
  for (Group &group : groups) {
    int64_t first = group.axes.front();
    if (Tensor part = group.axes.size() == 1 ? sliceFor(x, first, index[first]) : Tensor()) {
      x = part;
      group.isSliced = true;
      group.lanes = x.dim(first) == 1 ? 0 : bitOf(runOf(index[first]).value_or(Run{}).lane);
    }
    order.append(group.axes);
    lanes.append(lanesIn(group.lanes));
  }
  x = transpose(x, order);

  // The groups before `axis` are done.
  int64_t axis = 0;
  for (const Group &group : groups) {
    if (group.isSliced) {
      ++axis;
      continue;
    }
    Dims all = x.shape();
    ArrayRef<Dim> merged = ArrayRef(all).slice(axis, group.axes.size());
    Tensor address = positions[group.axes.front()];
    for (auto [next, size] : llvm::drop_begin(llvm::zip_equal(group.axes, merged)))
      address = address * fromDim(size) + positions[next];
    Dim length = product(merged);
    x = reshape(x, joined(ArrayRef(all).take_front(axis), length,
                          ArrayRef(all).drop_front(axis + merged.size())));
    address = along(address, lanesIn(group.lanes));
    // The guard may be all that keeps the body from an empty tensor.
    x = isGuarded && !proves(ge(length, 1)) ? gatherClamped(x, address, axis)
                                            : gather(x, address, axis);
    axis += address.rank();
  }

  Axes sorted = lanes;
  llvm::sort(sorted);
  Dims found, shape(lanes.empty() ? 0 : sizes.size(), 1);
  order.clear();
  for (auto [lane, place] : llvm::zip_equal(lanes, sorted)) {
    found.push_back(shape[lane] = sizes[lane]);
    order.push_back(llvm::find(lanes, place) - lanes.begin());
  }
  return reshape(transpose(reshape(x, found), order), shape);
}

} // namespace tenon::exporters
