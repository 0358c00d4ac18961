#include "Writes.h"

#include "Failure.h"
#include "OutputMemory.h"

#include <algorithm>
#include <cstring>

namespace tenon::runtime {
namespace {

int64_t bytesOf(const TenonTensor &tensor) {
  int64_t bytes = tenonDTypeBytes(tensor.dtype);
  for (int64_t size : std::span(tensor.shape, tensor.rank))
    bytes *= size;
  return bytes;
}

bool overlap(const TenonTensor &a, const TenonTensor &b) {
  auto start = [](const TenonTensor &tensor) { return reinterpret_cast<uintptr_t>(tensor.data); };
  return std::max(start(a), start(b)) < std::min(start(a) + bytesOf(a), start(b) + bytesOf(b));
}

} // namespace

void Writes::Free::operator()(void *data) const { freeOutput(data); }

Writes::Writes(const Model &model) : model(model), state(model.manifest.state.size()) {}

TenonArgument Writes::stateArgument(size_t index) const {
  const Manifest::State &described = model.manifest.state[index];
  const void *initial = static_cast<const char *>(model.weights()) + described.initialOffset;
  return {state[index] ? state[index].get() : initial, described.shape.data()};
}

void Writes::resetState() {
  for (auto &value : state)
    value.reset();
}

void Writes::checkOverlap(std::span<const TenonTensor> inputs) const {
  for (size_t written : model.manifest.writes)
    for (size_t other = 0; written < inputs.size() && other < inputs.size(); ++other)
      if (other != written && overlap(inputs[written], inputs[other]))
        fail(TENON_BAD_INPUT, "the model writes to input '", model.manifest.inputs[written].name,
             "', which overlaps input '", model.manifest.inputs[other].name,
             "' in memory; pass a copy of one");
}

bool Writes::fits(size_t index, std::span<const TenonTensor> inputs,
                  std::span<const int64_t> shape) const {
  size_t target = model.manifest.writes[index];
  if (target < inputs.size())
    return std::ranges::equal(shape, std::span(inputs[target].shape, inputs[target].rank));
  return std::ranges::equal(shape, model.manifest.state[target - inputs.size()].shape);
}

void Writes::commit(size_t index, std::span<const TenonTensor> inputs, void *data) noexcept {
  std::unique_ptr<void, Free> value(data);
  size_t target = model.manifest.writes[index];
  if (target >= inputs.size())
    state[target - inputs.size()] = std::move(value);
  else if (int64_t bytes = bytesOf(inputs[target]))
    std::memcpy(inputs[target].data, data, bytes);
}

} // namespace tenon::runtime
