#include "Host.h"

#include "Failure.h"
#include "Manifest.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <sched.h>
#include <thread>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace tenon::runtime {
namespace {

#if defined(__x86_64__)
constexpr std::string_view architecture = "x86_64";
#define HAS_X86(feature) {feature, __builtin_cpu_supports(feature)}

/// Older compilers do not know this feature by name.
bool hasF16c() {
  unsigned eax, ebx, ecx, edx;
  return __builtin_cpu_supports("avx") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) &&
         (ecx & bit_F16C);
}
#elif defined(__aarch64__)
constexpr std::string_view architecture = "aarch64";
#define HAS_X86(feature) {feature, false}

bool hasF16c() { return false; }
#else
#error "Tenon's runtime supports x86-64 and AArch64"
#endif

std::map<std::string_view, bool> hostFeatures() {
  return {HAS_X86("sse4.2"),   HAS_X86("avx"),      HAS_X86("avx2"),
          HAS_X86("fma"),      HAS_X86("bmi"),      HAS_X86("bmi2"),
          HAS_X86("avx512f"),  HAS_X86("avx512vl"), HAS_X86("avx512bw"),
          HAS_X86("avx512dq"), HAS_X86("avx512cd"), HAS_X86("avx512vnni"),
          HAS_X86("avxvnni"),  {"f16c", hasF16c()}, {"neon", architecture == "aarch64"}};
}

} // namespace

void checkHostCanRun(const Manifest &manifest) {
  if (!manifest.triple.starts_with(architecture))
    fail(TENON_UNSUPPORTED, "it was compiled for ", manifest.triple, ", and this machine is ",
         architecture, "; compile it again for this machine");

  std::map<std::string_view, bool> features = hostFeatures();
  std::string missing;
  for (const std::string &feature : manifest.features) {
    auto found = features.find(feature);
    if (found == features.end())
      fail(TENON_UNSUPPORTED, "it needs the CPU feature '", feature, "', which Tenon ",
           tenonVersion(), " does not know; update Tenon, or compile the model again");
    if (!found->second)
      missing += join(missing.empty() ? "" : ", ", feature);
  }
  if (!missing.empty())
    fail(TENON_UNSUPPORTED, "it was compiled for the CPU '", manifest.cpu, "', and this one lacks ",
         missing, "; compile it again here, or with a --target that both have");
}

int64_t usableCpuCount() {
  cpu_set_t allowed;
  int64_t count = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                      ? CPU_COUNT(&allowed)
                      : static_cast<int64_t>(std::thread::hardware_concurrency());
  // Without a quota the file starts with "max", which does not read as a number.
  int64_t quota = 0, period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0)
    count = std::min(count, quota / period);
  return std::max<int64_t>(count, 1);
}

} // namespace tenon::runtime
