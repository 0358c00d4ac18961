#include "StateTable.h"

#include <algorithm>
#include <cctype>

namespace tenon::runtime {

static bool isCalledBatch(std::string dim) {
  std::ranges::transform(dim, dim.begin(), [](unsigned char c) { return std::tolower(c); });
  return dim.find("batch") != std::string::npos;
}

/// The batch axis takes its size from an input, and has "batch" in its name or that input's dim.
/// Failing that, it takes its size from an input's first axis. If several qualify, none is chosen.
static void findBatch(StateTable::Tensor &tensor, const Manifest::Port &port,
                      const Manifest::Entry &entry) {
  std::vector<int64_t> named, leading;
  for (int64_t axis = 0; axis < std::ssize(port.start); ++axis) {
    const Manifest::Size &size = port.start[axis];
    if (!size.input)
      continue;
    if (isCalledBatch(port.shape[axis]) ||
        isCalledBatch(entry.arguments[*size.input].shape[size.axis]))
      named.push_back(axis);
    if (size.axis == 0)
      leading.push_back(axis);
  }
  if (const auto &found = named.empty() ? leading : named; found.size() == 1 && !tensor.batchAxis) {
    tensor.batchAxis = found.front();
    tensor.batchFactor = port.start[found.front()].factor;
  }
}

static std::optional<int64_t> findLength(const StateTable::Tensor &tensor) {
  if (tensor.appendAxis || !tensor.isRecurrent)
    return tensor.appendAxis;
  auto startsEmpty = [](const Manifest::Size &size) { return size.factor == 0; };
  const std::vector<Manifest::Size> &start = tensor.port->start;
  if (std::ranges::count_if(start, startsEmpty) != 1)
    return std::nullopt;
  return std::ranges::find_if(start, startsEmpty) - start.begin();
}

static bool returns(const Manifest::Entry &entry, const Manifest::Port &state) {
  return std::ranges::any_of(entry.results, [&](const Manifest::Port &result) {
    return result.isState && result.name == state.name;
  });
}

StateTable::StateTable(const Manifest &manifest) {
  for (const Manifest::Entry &entry : manifest.entries)
    for (const Manifest::Port &port : entry.arguments)
      if (port.isState) {
        Tensor &tensor = add(port);
        findBatch(tensor, port, entry);
        tensor.needsMaking |= !port.initialOffset && !returns(entry, port);
        if (port.appendAxis)
          tensor.appendAxis = port.appendAxis;
        tensor.slides |= port.slides;
      }
  for (const Manifest::Entry &entry : manifest.entries)
    for (const Manifest::Port &port : entry.results)
      if (port.isState)
        add(port).isRecurrent |=
            port.writes && !port.isUnchanged && !entry.arguments[*port.writes].appendAxis;
  for (Tensor &tensor : tensors) {
    tensor.lengthAxis = findLength(tensor);
    if (tensor.batchAxis == tensor.lengthAxis)
      tensor.batchAxis.reset();
  }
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
