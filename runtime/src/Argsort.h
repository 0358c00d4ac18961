#pragma once

#include "tenon/abi.h"

namespace tenon::runtime {

/// `TenonContext::argsort`.
void argsortRows(TenonContext *context, const int64_t *keys, int64_t *positions, int64_t rows,
                 int64_t length, int64_t count);

/// The most memory that `argsortRows` holds at once. Negative if that overflows.
int64_t argsortScratchBytes(int64_t threads, int64_t rows, int64_t length);

} // namespace tenon::runtime
