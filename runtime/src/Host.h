#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tenon::runtime {

struct Manifest;

struct CodeChoice {
  /// In `Manifest::codes`.
  size_t position;
  /// Why this machine can run none of them. Empty if it can.
  std::string obstacle;
};

/// The last of the manifest's codes that this machine can run.
CodeChoice chooseCode(const Manifest &manifest);

/// The whole CPUs that the control groups mounted at `cgroups` allow, if they set a quota.
std::optional<int64_t> cpuQuota(const std::string &cgroups);

/// The CPUs that this process may use, within its container's quota.
int64_t usableCpuCount();

} // namespace tenon::runtime
