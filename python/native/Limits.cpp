#include "Limits.h"

#include <algorithm>
#include <chrono>
#include <string_view>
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

/// As assembly, since a compiler would take the products of constants out of the loop.
#define TENON_INTEGER_LOOP(name, features, Words, instructions)                                    \
  [[gnu::target(features), clang::min_vector_width(8 * sizeof(Words))]] void name() {              \
    Words factor{}, product{}, sums[chains]{};                                                     \
    for (int64_t step = 0; step < steps; ++step) {                                                 \
      _Pragma("GCC unroll 32") for (Words &sum : sums) asm volatile(instructions : "+x"(sum),      \
                                                                    "=&x"(product) : "x"(factor)); \
    }                                                                                              \
  }
TENON_INTEGER_LOOP(pairs256, "avx2", Floats256, "vpmaddwd %2, %2, %1; vpaddd %1, %0, %0")
TENON_INTEGER_LOOP(pairs512, "avx512f", Floats512, "vpmaddwd %2, %2, %1; vpaddd %1, %0, %0")
TENON_INTEGER_LOOP(fusedPairs256, "avx2", Floats256, "%{vex%} vpdpwssd %2, %2, %0")
TENON_INTEGER_LOOP(fusedPairs512, "avx512f", Floats512, "vpdpwssd %2, %2, %0")
TENON_INTEGER_LOOP(bytes256, "avx2", Floats256, "%{vex%} vpdpbusd %2, %2, %0")
TENON_INTEGER_LOOP(bytes512, "avx512f", Floats512, "vpdpbusd %2, %2, %0")
#endif

struct Arithmetic {
  void (*run)();
  /// The multiplications in one instruction.
  int64_t products;
};

/// The widest that this CPU has, up to `bits`. Integers narrower than AVX2's count as f32.
Arithmetic arithmeticOf([[maybe_unused]] int64_t bits, [[maybe_unused]] std::string_view type) {
#if defined(__x86_64__)
  auto choose = [&](int64_t lanes, bool hasVnni, auto floats, auto pairs, auto fused, auto bytes) {
    if (type == "f32")
      return Arithmetic{floats, lanes};
    if (!hasVnni)
      return Arithmetic{pairs, 2 * lanes};
    return type == "i8" ? Arithmetic{bytes, 4 * lanes} : Arithmetic{fused, 2 * lanes};
  };
  if (bits >= 512 && __builtin_cpu_supports("avx512bw"))
    return choose(16, __builtin_cpu_supports("avx512vnni"), multiplyAndAdd512, pairs512,
                  fusedPairs512, bytes512);
  if (bits >= 256 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return choose(8, __builtin_cpu_supports("avxvnni"), multiplyAndAdd256, pairs256, fusedPairs256,
                  bytes256);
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

double measureFlops(int64_t threads, int64_t bits, const char *type) {
  Arithmetic arithmetic = arithmeticOf(bits, type);
  double seconds = fewestSeconds(threads, [&](int64_t) { arithmetic.run(); });
  return static_cast<double>(threads * steps * chains * arithmetic.products * 2) / seconds;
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
