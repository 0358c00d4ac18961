#include "StateTable.h"

#include <algorithm>

namespace tenon::runtime {

/// The batch is the axis that follows the earliest axis of a caller's input.
static void findBatch(StateTable::Tensor &tensor, const Manifest::Port &port) {
  if (tensor.batchAxis)
    return;
  for (int64_t axis = 0; axis < std::ssize(port.start); ++axis) {
    const Manifest::Size &size = port.start[axis];
    if (size.input && (!tensor.batchAxis || size.axis < port.start[*tensor.batchAxis].axis)) {
      tensor.batchAxis = axis;
      tensor.batchFactor = size.factor;
    }
  }
}

StateTable::StateTable(const Manifest &manifest) {
  for (const Manifest::Entry &entry : manifest.entries)
    for (const Manifest::Port &port : entry.arguments)
      if (port.isState) {
        Tensor &tensor = add(port);
        findBatch(tensor, port);
        if (port.appendAxis)
          tensor.appendAxis = port.appendAxis;
      }
  for (const Manifest::Entry &entry : manifest.entries)
    for (const Manifest::Port &port : entry.results)
      if (port.isState)
        add(port).isRecurrent |=
            port.writes && !port.isUnchanged && !entry.arguments[*port.writes].appendAxis;
}

size_t StateTable::positionOf(const Manifest::Port &port) const {
  auto hasName = [&](const Tensor &tensor) { return tensor.port->name == port.name; };
  return std::ranges::find_if(tensors, hasName) - tensors.begin();
}

StateTable::Tensor &StateTable::add(const Manifest::Port &port) {
  size_t position = positionOf(port);
  if (position == tensors.size())
    return tensors.emplace_back(Tensor{&port});
  const Manifest::Port &first = *tensors[position].port;
  requireSound(first.dtype == port.dtype && first.shape.size() == port.shape.size(),
               "the state has two types");
  return tensors[position];
}

} // namespace tenon::runtime
