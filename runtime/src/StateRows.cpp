/// The members of `State` that change which rows its batch has.

#include "Failure.h"
#include "State.h"

#include <algorithm>
#include <cstring>

namespace tenon::runtime {

/// Only a tensor whose axes are all fixed or appended to is sure to have no batch.
static void requireNoBatch(const StateTable::Tensor &tensor, const char *verb) {
  const std::vector<Manifest::Size> &start = tensor.port->start;
  for (int64_t axis = 0; axis < std::ssize(tensor.port->shape); ++axis)
    if ((start.empty() || start[axis].input || start[axis].factor == 0) &&
        axis != tensor.appendAxis)
      fail(TENON_BAD_INPUT, "the state '", tensor.port->name, "' cannot be ", verb,
           ", as it is not known whether its axis ", axis, ", '", tensor.port->shape[axis],
           "', is the batch; compile with --shape to call the batch 'batch' in the state and in an "
           "input, or use the functions that get and set the state");
}

void State::requireBatch(const char *verb) const {
  const std::vector<StateTable::Tensor> &described = model.state.tensors;
  for (size_t position = 0; position < slots.size(); ++position)
    if (slots[position].isSet && !described[position].batchAxis)
      requireNoBatch(described[position], verb);
  if (std::ranges::none_of(described, [](auto &tensor) { return tensor.batchAxis.has_value(); }))
    fail(TENON_BAD_INPUT, "the state cannot be ", verb,
         ", as none of its axes follows a dynamic batch of the inputs");
}

int64_t State::startOfRow(size_t position, int64_t row) const {
  const StateTable::Tensor &described = model.state.tensors[position];
  int64_t batch =
      slots[position].tensor.shape()[described.batchAxis.value_or(0)] / described.batchFactor;
  if (row < 0 || row >= batch)
    fail(TENON_BAD_INPUT, "there is no row ", row, " in the state '", described.port->name,
         "', which has a batch of ", batch);
  return row * described.batchFactor;
}

void State::reorder(std::span<const int64_t> rows) {
  requireBatch("reordered");
  std::vector<std::pair<StateTensor *, StateTensor>> copied;
  std::vector<std::pair<StateTensor *, std::vector<int64_t>>> inPlace;
  for (size_t position = 0; position < slots.size(); ++position) {
    const StateTable::Tensor &described = model.state.tensors[position];
    if (!slots[position].isSet || !described.batchAxis)
      continue;
    std::vector<int64_t> positions;
    for (int64_t row : rows)
      for (int64_t part = 0; part < described.batchFactor; ++part)
        positions.push_back(startOfRow(position, row) + part);
    if (StateTensor &tensor = slots[position].tensor;
        tensor.canGatherInPlace(*described.batchAxis, positions))
      inPlace.emplace_back(&tensor, std::move(positions));
    else
      copied.emplace_back(&tensor, tensor.gather(*described.batchAxis, positions));
  }
  for (auto &[tensor, gathered] : copied)
    *tensor = std::move(gathered);
  for (auto &[tensor, positions] : inPlace)
    tensor->gatherInPlace(positions);
}

static bool areEqual(const StateTensor &a, const StateTensor &b) {
  return a.shape() == b.shape() &&
         std::memcmp(a.denseCopy().get(), b.denseCopy().get(), a.bytesOf(a.shape())) == 0;
}

void State::addRow(const State &source, int64_t row) {
  if (&source.model != &model)
    fail(TENON_MISUSE, "a row can only come from a session of the same model");
  source.requireBatch("split into rows");
  if (std::ranges::none_of(source.slots, &Slot::isSet))
    fail(TENON_BAD_INPUT, "there is no row ", row, ", as the other session has no state yet");
  bool isEmpty = std::ranges::none_of(slots, &Slot::isSet);
  std::vector<std::pair<size_t, StateTensor::Rows>> added;
  for (size_t position = 0; position < slots.size(); ++position) {
    const StateTable::Tensor &described = model.state.tensors[position];
    Slot &slot = slots[position];
    const Slot &other = source.slots[position];
    if (!isEmpty && slot.isSet != other.isSet)
      fail(TENON_BAD_INPUT, "the state '", described.port->name,
           "' has a value in only one of the two sessions");
    if (!other.isSet)
      continue;
    if (!described.batchAxis) {
      if (isEmpty)
        slot.tensor.setCopy(other.tensor.shape(), other.tensor.denseCopy().get());
      else if (!areEqual(slot.tensor, other.tensor))
        fail(TENON_BAD_INPUT, "the state '", described.port->name,
             "' has no batch axis, and differs between the two sessions");
      continue;
    }
    StateTensor::Rows rows{other.tensor, *described.batchAxis, source.startOfRow(position, row),
                           described.batchFactor};
    if (isEmpty)
      slot.tensor.setZeros(std::vector<int64_t>(other.tensor.shape().size()));
    slot.tensor.makeRoomFor(rows);
    added.emplace_back(position, rows);
  }

  for (size_t position = 0; isEmpty && position < slots.size(); ++position) {
    slots[position].isSet = source.slots[position].isSet;
    slots[position].hasUnknownStart = source.slots[position].hasUnknownStart;
    slots[position].dropped = source.slots[position].dropped;
  }
  for (const auto &[position, rows] : added) {
    Slot &slot = slots[position];
    int64_t length = std::max(slot.length(), source.slots[position].length());
    slot.tensor.add(rows);
    slot.dropped = length - slot.tensor.length();
    slot.hasUnknownStart |= source.slots[position].hasUnknownStart;
  }
}

void State::keepLast(int64_t length) {
  if (length < 0)
    fail(TENON_BAD_INPUT, "cannot keep the last ", length, " positions of the state");
  for (Slot &slot : slots) {
    int64_t total = std::min(slot.length(), length);
    slot.tensor.keepLast(length);
    slot.dropped = total - slot.tensor.length();
  }
}

} // namespace tenon::runtime
