#include "Host.h"

#include "ControlGroups.h"
#include "CpuFeatures.h"
#include "Failure.h"
#include "Manifest.h"
#include "Topology.h"

#include <algorithm>
#include <unistd.h>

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
  if (!missing.empty())
    return join("it was compiled for the CPU '", code.cpu, "', and this one lacks ", missing,
                "; compile it again here, or with a --target that both have");
  for (const std::string &feature : code.features)
    if (!obtainPermission(feature))
      return join("it needs ", feature, ", and Linux does not permit this process to use it, ",
                  "perhaps because an alternate signal stack is too small; compile it again with ",
                  "a --target that lacks it");
  return "";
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

int64_t usableCpuCount() {
  int64_t count = std::ssize(allowedCpus());
  count = std::min(count, cpuQuota().value_or(count));
  return std::max<int64_t>(count, 1);
}

int64_t usableMemory() {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(bytes, memoryQuota().value_or(bytes));
}

} // namespace tenon::runtime
