#include "Host.h"

#include "CpuFeatures.h"
#include "Failure.h"
#include "Manifest.h"

#include <algorithm>
#include <fstream>
#include <sched.h>
#include <thread>

namespace tenon::runtime {

static std::string obstacleTo(const Manifest::Code &code) {
  std::string missing;
  for (const std::string &feature : code.features) {
    std::optional<bool> isPresent = hostHas(feature);
    if (!isPresent)
      return join("it needs the CPU feature '", feature, "', which Tenon ", tenonVersion(),
                  " does not know; update Tenon, or compile the model again");
    if (!*isPresent)
      missing += join(missing.empty() ? "" : ", ", feature);
  }
  if (missing.empty())
    return "";
  return join("it was compiled for the CPU '", code.cpu, "', and this one lacks ", missing,
              "; compile it again here, or with a --target that both have");
}

CodeChoice chooseCode(const Manifest &manifest) {
  if (!manifest.triple.starts_with(hostArchitecture))
    return {0, join("it was compiled for ", manifest.triple, ", and this machine is ",
                    hostArchitecture, "; compile it again for this machine")};
  for (size_t position = manifest.codes.size() - 1;; --position)
    if (std::string obstacle = obstacleTo(manifest.codes[position]);
        obstacle.empty() || position == 0)
      return {position, obstacle};
}

std::optional<int64_t> cpuQuota(const std::string &cgroups) {
  // Without a quota version 2 says "max", which does not read as a number, and version 1 says -1.
  int64_t quota = 0, period = 0;
  if (!(std::ifstream(cgroups + "/cpu.max") >> quota >> period)) {
    std::ifstream(cgroups + "/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream(cgroups + "/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

int64_t usableCpuCount() {
  cpu_set_t allowed;
  int64_t count = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                      ? CPU_COUNT(&allowed)
                      : static_cast<int64_t>(std::thread::hardware_concurrency());
  count = std::min(count, cpuQuota("/sys/fs/cgroup").value_or(count));
  return std::max<int64_t>(count, 1);
}

} // namespace tenon::runtime
