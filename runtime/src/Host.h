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

/// The hardware threads that this process may use, within the quota of its control groups.
int64_t usableCpuCount();

/// The bytes that it may use: the machine's, or the limit of its control groups.
int64_t usableMemory();

} // namespace tenon::runtime
