#pragma once

#include "support/LLVM.h"

#include <cstdlib>
#include <random>

namespace tenon::test {

/// Seeded choices that are the same with every standard library.
class Random {
public:
  explicit Random(int64_t seed) : engine(seed) {}

  uint64_t bits() { return engine(); }
  int64_t below(int64_t count) { return static_cast<int64_t>(bits() % count); }
  /// Both ends are included.
  int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
  double real(double low, double high) { return low + (high - low) * (bits() >> 11) * 0x1p-53; }
  bool oneIn(int64_t count) { return below(count) == 0; }

  template <typename Range> auto pick(const Range &range) {
    return *std::next(std::begin(range), below(std::ssize(range)));
  }
  template <typename T> T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }

private:
  std::mt19937_64 engine;
};

/// The seeds of a random test: `TENON_TEST_COUNT` of them, from `TENON_TEST_SEED`.
inline auto seeds(int64_t defaultCount) {
  auto setting = [](const char *name, int64_t otherwise) -> int64_t {
    const char *text = std::getenv(name);
    return text ? std::atoll(text) : otherwise;
  };
  int64_t first = setting("TENON_TEST_SEED", 0);
  return llvm::seq(first, first + setting("TENON_TEST_COUNT", defaultCount));
}

} // namespace tenon::test
