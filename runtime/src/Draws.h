#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace tenon::runtime {

/// What the random numbers of a session's calls follow from.
struct Draws {
  /// For the next call: the two words of its key, and the number of calls before it.
  std::array<uint32_t, 3> words() const;

  /// Without one, each call takes its key from the system, so a forked child has its own too.
  std::optional<uint64_t> seed;
  uint64_t calls = 0;
};

} // namespace tenon::runtime
