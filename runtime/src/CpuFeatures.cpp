#include "CpuFeatures.h"

#include <array>
#include <cstdint>

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#else
#include <sys/auxv.h>
#endif

namespace tenon::runtime {
namespace {

/// The words that describe a machine: results of CPUID and XCR0 on x86-64, and Linux's on AArch64.
enum Word : uint8_t {
  Leaf1,
  Leaf7B,
  Leaf7C,
  Leaf7D,
  Leaf7More,
  Extended,
  Saved,
  Hwcap,
  Hwcap2,
  WordCount
};
using Words = std::array<uint64_t, WordCount>;

/// The bits of XCR0 that say that the system saves these registers.
constexpr uint64_t ymm = 0x06;
constexpr uint64_t zmm = 0xe6;
constexpr uint64_t tmm = 0x60000;

struct Feature {
  std::string_view name;
  Word word;
  int bit;
  uint64_t registers = 0;
};

constexpr Feature features[] = {
    {"sse3", Leaf1, 0},
    {"ssse3", Leaf1, 9},
    {"sse4.1", Leaf1, 19},
    {"sse4.2", Leaf1, 20},
    {"popcnt", Leaf1, 23},
    {"sahf", Extended, 0},
    {"avx", Leaf1, 28, ymm},
    {"avx2", Leaf7B, 5, ymm},
    {"fma", Leaf1, 12, ymm},
    {"f16c", Leaf1, 29, ymm},
    {"bmi", Leaf7B, 3},
    {"bmi2", Leaf7B, 8},
    {"lzcnt", Extended, 5},
    {"movbe", Leaf1, 22},
    {"avxvnni", Leaf7More, 4, ymm},
    {"avx512f", Leaf7B, 16, zmm},
    {"avx512vl", Leaf7B, 31, zmm},
    {"avx512bw", Leaf7B, 30, zmm},
    {"avx512dq", Leaf7B, 17, zmm},
    {"avx512cd", Leaf7B, 28, zmm},
    {"avx512vnni", Leaf7C, 11, zmm},
    {"amx-int8", Leaf7D, 25, tmm},
    {"neon", Hwcap, 1},
    {"dotprod", Hwcap, 20},
    {"i8mm", Hwcap2, 13},
};

#if defined(__x86_64__)
/// Zeros for a leaf that the CPU does not have.
auto cpuid(uint32_t leaf, uint32_t subleaf = 0) {
  struct {
    uint32_t a, b, c, d;
  } result{};
  __get_cpuid_count(leaf, subleaf, &result.a, &result.b, &result.c, &result.d);
  return result;
}

Words readWords() {
  auto seventh = cpuid(7);
  Words words = {
      cpuid(1).c,         seventh.b, seventh.c, seventh.d, seventh.a >= 1 ? cpuid(7, 1).a : 0,
      cpuid(0x80000001).c};
  if (words[Leaf1] & bit_OSXSAVE)
    asm volatile("xgetbv" : "=a"(words[Saved]) : "c"(0) : "rdx");
  return words;
}
#else
Words readWords() {
  Words words{};
  words[Hwcap] = getauxval(AT_HWCAP);
  words[Hwcap2] = getauxval(AT_HWCAP2);
  return words;
}
#endif

} // namespace

std::optional<bool> hostHas(std::string_view name) {
  static const Words words = readWords();
  for (const Feature &feature : features)
    if (feature.name == name)
      return (words[feature.word] >> feature.bit & 1) && (feature.registers & ~words[Saved]) == 0;
  return std::nullopt;
}

bool obtainPermission([[maybe_unused]] std::string_view name) {
#if defined(__x86_64__)
  // Linux's ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA, which older headers lack.
  constexpr long requestPermission = 0x1023;
  constexpr long tileData = 18;
  if (name.starts_with("amx-"))
    return syscall(SYS_arch_prctl, requestPermission, tileData) == 0;
#endif
  return true;
}

} // namespace tenon::runtime
