// What this machine can do at best, for profiles to compare kernels with.

#pragma once

#include <cstdint>

namespace tenon::python {

/// Operations in a second, by multiply-adds on registers of up to `bits` bits. `type` is that of
/// the factors: `f32`, `i16` or `i8`.
double measureFlops(int64_t threads, int64_t bits, const char *type);
/// Bytes read in a second, from a buffer that is larger than the caches.
double measureBandwidth(int64_t threads);

} // namespace tenon::python
