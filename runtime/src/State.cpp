#include "State.h"

#include "Failure.h"

#include <algorithm>

namespace tenon::runtime {

State::State(const Model &model) : model(model) {
  for (const StateTable::Tensor &described : model.state.tensors) {
    slots.push_back({StateTensor(tenonDTypeBytes(described.port->dtype), described.lengthAxis)});
    slots.back().tensor.setBorrowed(std::vector<int64_t>(described.port->shape.size()), nullptr);
  }
}

/// Without `arguments`, an axis whose size comes from an input gets the size 0.
static std::vector<int64_t> firstShapeOf(const Manifest::Port &port,
                                         std::span<const TenonArgument> arguments) {
  std::vector<int64_t> shape;
  for (const Manifest::Size &size : port.start) {
    int64_t given = !size.input         ? 1
                    : arguments.empty() ? 0
                                        : arguments[*size.input].shape[size.axis];
    if (__builtin_mul_overflow(size.factor, given, &shape.emplace_back()))
      throw std::bad_alloc();
  }
  shape.resize(port.shape.size());
  return shape;
}

void State::start(Slot &slot, const Manifest::Port &port,
                  std::span<const TenonArgument> arguments) {
  std::vector<int64_t> shape = firstShapeOf(port, arguments);
  slot.dropped = 0;
  slot.hasUnknownStart = false;
  if (!port.initialOffset)
    return slot.tensor.setZeros(shape);
  slot.tensor.setBorrowed(shape, static_cast<const char *>(model.weights()) + *port.initialOffset);
}

void State::bind(const Signature &signature, std::span<TenonArgument> arguments,
                 MemoryBudget &budget) {
  overwritten.clear();
  for (const Signature::StateArgument &use : signature.stateArguments) {
    const Manifest::Port &port = signature.entry.arguments[use.argument];
    Slot &slot = slots[use.tensor];
    if (!slot.isSet) {
      if (!use.isReturned && !port.initialOffset)
        fail(TENON_BAD_INPUT, "the state '", port.name, "' has no value yet, and the entry '",
             signature.entry.name, "' only reads it; first run the entry that makes it");
      if (int64_t bytes = slot.tensor.bytesOf(firstShapeOf(port, arguments));
          !port.initialOffset && !budget.take(bytes))
        fail(TENON_OUT_OF_MEMORY,
             budget.describeShortage(bytes, join("the first value of '", port.name, "'")));
      start(slot, port, arguments);
    }
    if (!use.isExtended)
      slot.tensor.makeDense();
    if (use.isOverwritten)
      slot.tensor.makeWritable();
    arguments[use.argument] = {slot.tensor.data(), slot.tensor.shape().data()};
  }
}

TenonArgument State::extend(const Signature &signature, size_t argument, int64_t length,
                            MemoryBudget &budget) {
  Slot &slot = slots[signature.stateOfArgument[argument]];
  int64_t axis = signature.entry.arguments[argument].appendAxis.value_or(0);
  if (!budget.take(slot.tensor.bytesToAppend(axis, length)))
    throw std::bad_alloc();
  slot.tensor.reserve(axis, length);
  slot.nextLength = slot.nextKept = length;
  return {slot.tensor.data(), slot.tensor.storedShape().data()};
}

void State::slide(const Signature &signature, size_t argument, int64_t count) noexcept {
  slots[signature.stateOfArgument[argument]].nextKept = count;
}

void State::save(const Signature &signature, size_t argument, std::span<const int64_t> starts,
                 int64_t length, MemoryBudget &budget) {
  int64_t elementBytes = tenonDTypeBytes(signature.entry.arguments[argument].dtype);
  if (!budget.take(UndoLog::bytesToSave(elementBytes, std::ssize(starts), length)))
    throw std::bad_alloc();
  overwritten.save(slots[signature.stateOfArgument[argument]].tensor.makeWritable(), elementBytes,
                   starts, length);
}

void State::commit(const Signature &signature, size_t result, std::span<const int64_t> shape,
                   OwnedOutput value) noexcept {
  const Manifest::Port &port = signature.entry.results[result];
  Slot &slot = slots[signature.stateOfResult[result]];
  slot.isSet = true;
  if (value) {
    // Another entry point may have made this window, and cut it to size.
    slot.dropped = 0;
    slot.hasUnknownStart = true;
    return slot.tensor.adopt(shape, std::move(value));
  }
  if (std::optional<int64_t> axis = signature.entry.arguments[port.writes.value_or(0)].appendAxis) {
    slot.tensor.setLength(*axis, slot.nextLength);
    slot.tensor.keepLast(slot.nextKept);
    slot.dropped += slot.nextLength - slot.nextKept;
  }
}

void State::reset() {
  for (Slot &slot : slots)
    slot.isSet = false;
}

int64_t State::length() const {
  int64_t longest = 0;
  for (size_t position = 0; position < slots.size(); ++position)
    if (model.state.tensors[position].appendAxis && slots[position].isSet)
      longest = std::max(longest, slots[position].length());
  return longest;
}

void State::requireWholeWindows() const {
  const std::vector<StateTable::Tensor> &described = model.state.tensors;
  // Beside a cache that keeps all its positions, a window's length shows whether it has too.
  bool hasFullCache =
      std::ranges::any_of(described, [](auto &each) { return each.appendAxis && !each.slides; });
  int64_t total = length();
  for (size_t position = 0; position < slots.size(); ++position)
    if (const Slot &slot = slots[position];
        described[position].slides && slot.isSet &&
        (slot.tensor.length() < total || (slot.hasUnknownStart && !hasFullCache)))
      fail(TENON_BAD_INPUT, "the state '", described[position].port->name,
           "' cannot be truncated, as it is a sliding window that no longer starts at the first "
           "position; reset the session, or set the state to an earlier value");
}

void State::truncate(int64_t length) {
  const std::vector<StateTable::Tensor> &described = model.state.tensors;
  for (const StateTable::Tensor &tensor : described)
    if (tensor.isRecurrent)
      fail(TENON_BAD_INPUT, "the state '", tensor.port->name,
           "' cannot be truncated, as calls do not just append to it; reset the session, or set "
           "the state to an earlier value");
  int64_t shortest = this->length();
  if (length == shortest && length > 0 &&
      std::ranges::any_of(described, &StateTable::Tensor::slides))
    return;
  if (length > 0 && length < shortest)
    requireWholeWindows();
  for (size_t position = 0; position < slots.size(); ++position)
    if (described[position].appendAxis && !described[position].slides)
      shortest = std::min(shortest, slots[position].isSet ? slots[position].length() : 0);
  if (length < 0 || length > shortest)
    fail(TENON_BAD_INPUT, "cannot truncate the state to the length ", length, ", as it has ",
         shortest);
  for (size_t position = 0; position < slots.size(); ++position)
    if (auto axis = described[position].appendAxis) {
      slots[position].tensor.setLength(*axis, length);
      slots[position].isSet &= length > 0;
    }
}

TenonTensor State::get(size_t position) {
  Slot &slot = slots[position];
  const Manifest::Port &port = *model.state.tensors[position].port;
  if (!slot.isSet) {
    if (model.state.tensors[position].needsMaking)
      fail(TENON_BAD_INPUT, "the state '", port.name,
           "' has no value yet; first run the entry that makes it");
    start(slot, port, {});
  }
  return {port.dtype, std::ssize(port.shape), slot.tensor.shape().data(),
          slot.tensor.denseCopy().release()};
}

void State::set(size_t position, const TenonTensor &value) {
  checkTensor("the state", model.statePorts.ports[position], value);
  std::vector<int64_t> shape(value.shape, value.shape + value.rank);
  slots[position].tensor.setCopy(shape, value.data);
  slots[position].dropped = 0;
  slots[position].hasUnknownStart = true;
  // The empty tensor that `get` gives before the first call leaves the sizes open, as they were.
  const StateTable::Tensor &described = model.state.tensors[position];
  slots[position].isSet = described.needsMaking || std::ranges::count(shape, 0) == 0 ||
                          shape != firstShapeOf(*described.port, {});
}

} // namespace tenon::runtime
