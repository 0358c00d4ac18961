/// What the fuzzers share.

#pragma once

#include <cstdint>
#include <cstdlib>
#include <random>
#include <string>
#include <string_view>
#include <sys/mman.h>
#include <unistd.h>

extern "C" size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

namespace tenon::fuzz {

inline std::string_view textOf(const uint8_t *data, size_t size) {
  return {reinterpret_cast<const char *>(data), size};
}

/// The path of a file in memory, which holds `bytes` until the next call.
inline std::string fileOf(std::string_view bytes) {
  static int descriptor = memfd_create("input", 0);
  if (ftruncate(descriptor, 0) != 0 ||
      pwrite(descriptor, bytes.data(), bytes.size(), 0) != std::ssize(bytes))
    std::abort();
  return "/proc/self/fd/" + std::to_string(descriptor);
}

/// Mostly small, and else at the edge of some type or limit.
inline int64_t edgyNumber(std::minstd_rand &random) {
  if (random() % 4 != 0)
    return static_cast<int64_t>(random() % 12) - 3;
  uint64_t power = uint64_t{1} << random() % 64;
  return static_cast<int64_t>((random() % 2 ? power : -power) - random() % 2);
}

/// Puts `bytes` in place of the input, if they fit, and returns its size.
inline size_t replaceInput(std::string_view bytes, uint8_t *data, size_t size, size_t room) {
  return bytes.size() > room ? size : bytes.copy(reinterpret_cast<char *>(data), room);
}

/// Reads and imports a model. It must be refused with an `Error`, or give valid IR.
void importModel(std::string_view bytes);

} // namespace tenon::fuzz
