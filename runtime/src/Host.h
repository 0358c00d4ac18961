#pragma once

#include <cstdint>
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

/// The CPUs that this process may use, within its container's quota.
int64_t usableCpuCount();

} // namespace tenon::runtime
