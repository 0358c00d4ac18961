/// The limits that containers, systemd and Slurm set, in either version of control groups. Each is
/// the tightest of the process's own group and the groups above it.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tenon::runtime {

/// In whole CPUs. `process` is its folder in /proc.
std::optional<int64_t> cpuQuota(const std::string &process = "/proc/self");

/// In bytes.
std::optional<int64_t> memoryQuota(const std::string &process = "/proc/self");

} // namespace tenon::runtime
