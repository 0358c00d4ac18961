#include "Writes.h"

#include "Failure.h"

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

void checkOverlap(const Signature &signature, std::span<const TenonTensor> inputs) {
  const std::vector<TenonPort> &ports = signature.inputs.ports;
  for (auto [written, result] : signature.writtenInputs)
    for (size_t other = 0; other < inputs.size(); ++other)
      if (other != written && overlap(inputs[written], inputs[other]))
        fail(TENON_BAD_INPUT, "the model writes to input '", ports[written].name,
             "', which overlaps input '", ports[other].name, "' in memory; pass a copy of one");
}

void overwrite(const TenonTensor &input, const void *value) {
  if (int64_t bytes = bytesOf(input))
    std::memcpy(input.data, value, bytes);
}

} // namespace tenon::runtime
