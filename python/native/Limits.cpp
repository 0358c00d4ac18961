#include "Limits.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

namespace tenon::python {
namespace {

constexpr int trials = 5;
/// Enough independent sums to fill the pipes, and few enough for the registers: two pipes of
/// latency 4 and 16 registers on x86-64, and twice both on AArch64.
#if defined(__x86_64__)
constexpr int64_t chains = 12;
#else
constexpr int64_t chains = 24;
#endif
constexpr int64_t steps = 1 << 23;
constexpr int64_t bufferBytes = int64_t{1} << 29;
/// One stream leaves the memory's prefetchers partly idle.
constexpr int64_t streams = 4;
constexpr int64_t lineBytes = 64;
/// For each stream. The hardware's own prefetching stops at the end of a page.
constexpr int64_t bytesAhead = 1024;

using Floats128 = float __attribute__((vector_size(16)));
using Floats256 = float __attribute__((vector_size(32)));
using Floats512 = float __attribute__((vector_size(64)));

/// Keeps the compiler from dropping the work that gave `value`.
void use(const auto &value) { asm volatile("" : : "m"(value)); }

template <typename Floats> [[gnu::always_inline]] inline void multiplyAndAdd() {
  volatile float unknown = 0.5F;
  Floats factor = Floats{} + unknown;
  Floats sums[chains];
  for (Floats &sum : sums)
    sum = Floats{} + unknown;
  for (int64_t step = 0; step < steps; ++step) {
#pragma GCC unroll 32
    for (Floats &sum : sums)
      sum = sum * factor + factor;
  }
  for (Floats sum : sums)
    use(sum);
}

void multiplyAndAdd128() { multiplyAndAdd<Floats128>(); }
#if defined(__x86_64__)
[[gnu::target("avx2,fma")]] void multiplyAndAdd256() { multiplyAndAdd<Floats256>(); }
[[gnu::target("avx512f"), clang::min_vector_width(512)]] void multiplyAndAdd512() {
  multiplyAndAdd<Floats512>();
}
#endif

struct Arithmetic {
  void (*run)();
  int64_t lanes;
};

/// The widest that this CPU has, up to `bits`.
Arithmetic arithmeticOf([[maybe_unused]] int64_t bits) {
#if defined(__x86_64__)
  if (bits >= 512 && __builtin_cpu_supports("avx512f"))
    return {multiplyAndAdd512, 16};
  if (bits >= 256 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return {multiplyAndAdd256, 8};
#endif
  return {multiplyAndAdd128, 4};
}

double fewestSeconds(int64_t threads, auto work) {
  using Clock = std::chrono::steady_clock;
  auto best = Clock::duration::max();
  for (int trial = 0; trial < trials; ++trial) {
    Clock::time_point start = Clock::now();
    {
      std::vector<std::jthread> workers;
      for (int64_t thread = 0; thread < threads; ++thread)
        workers.emplace_back(work, thread);
    }
    best = std::min(best, Clock::now() - start);
  }
  return std::chrono::duration<double>(best).count();
}

} // namespace

double measureFlops(int64_t threads, int64_t bits) {
  Arithmetic arithmetic = arithmeticOf(bits);
  double seconds = fewestSeconds(threads, [&](int64_t) { arithmetic.run(); });
  return static_cast<double>(threads * steps * chains * arithmetic.lanes * 2) / seconds;
}

double measureBandwidth(int64_t threads) {
  std::vector<unsigned char> buffer(bufferBytes + bytesAhead, 1);
  int64_t length = bufferBytes / threads / streams;
  double seconds = fewestSeconds(threads, [&](int64_t thread) {
    const unsigned char *own = buffer.data() + thread * streams * length;
    uint64_t sum = 0;
    for (int64_t offset = 0; offset < length; offset += lineBytes)
      for (int64_t stream = 0; stream < streams; ++stream) {
        const unsigned char *line = own + stream * length + offset;
        __builtin_prefetch(line + bytesAhead);
        sum += *line;
      }
    use(sum);
  });
  return bufferBytes / seconds;
}

} // namespace tenon::python
