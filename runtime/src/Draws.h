#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace tenon::runtime {

/// The seed and the call counter from which a session's random numbers are derived.
struct Draws {
  /// For the next call: the two words of its key, and the number of calls before it.
  std::array<uint32_t, 3> words() const;

  /// Without a seed, each call takes its key from the system, so forked children differ too.
  std::optional<uint64_t> seed;
  uint64_t calls = 0;
};

} // namespace tenon::runtime
