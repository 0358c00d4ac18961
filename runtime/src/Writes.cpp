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

TenonBuffer memoryOf(const TenonTensor &tensor) { return {tensor.data, bytesOf(tensor)}; }

bool overlap(TenonBuffer a, TenonBuffer b) {
  auto start = [](TenonBuffer buffer) { return reinterpret_cast<uintptr_t>(buffer.data); };
  return std::max(start(a), start(b)) < std::min(start(a) + a.bytes, start(b) + b.bytes);
}

} // namespace

void checkOverlap(const Signature &signature, std::span<const TenonTensor> inputs) {
  const std::vector<TenonPort> &ports = signature.inputs.ports;
  for (auto [written, result] : signature.writtenInputs)
    for (size_t other = 0; other < inputs.size(); ++other)
      if (other != written && overlap(memoryOf(inputs[written]), memoryOf(inputs[other])))
        fail(TENON_BAD_INPUT, "the model writes to input '", ports[written].name,
             "', which overlaps input '", ports[other].name, "' in memory; pass a copy of one");
}

void checkBuffers(const Signature &signature, std::span<const TenonTensor> inputs,
                  std::span<const TenonBuffer> buffers) {
  for (size_t index = 0; index < buffers.size(); ++index) {
    TenonBuffer buffer = buffers[index];
    auto refuse = [&](const auto &...parts) {
      fail(TENON_MISUSE, "the buffer for output '", signature.outputs.ports[index].name, "' ",
           parts...);
    };
    if (buffer.bytes < 0 || (buffer.bytes > 0 && !buffer.data))
      refuse(buffer.data ? "has " : "is null, and has ", buffer.bytes, " bytes");
    for (size_t other = 0; other < inputs.size(); ++other)
      if (overlap(buffer, memoryOf(inputs[other])))
        refuse("overlaps input '", signature.inputs.ports[other].name, "'");
    for (size_t other = 0; other < index; ++other)
      if (overlap(buffer, buffers[other]))
        refuse("overlaps that for '", signature.outputs.ports[other].name, "'");
  }
}

void overwrite(const TenonTensor &input, const void *value) {
  if (int64_t bytes = bytesOf(input))
    std::memcpy(input.data, value, bytes);
}

} // namespace tenon::runtime
