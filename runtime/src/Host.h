#pragma once

#include <cstdint>

namespace tenon::runtime {

struct Manifest;

/// Fails unless this machine can run the code that `manifest` describes.
void checkHostCanRun(const Manifest &manifest);

/// The CPUs that this process may use, within its container's quota.
int64_t usableCpuCount();

} // namespace tenon::runtime
