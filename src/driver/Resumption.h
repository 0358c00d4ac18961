/// What becomes of the options when a compile stops at a snapshot, and another goes on from there.

#pragma once

#include "driver/Options.h"

namespace tenon {

/// The options of passes, and what is disabled, as JSON for a snapshot.
std::string saveOptions(CompileOptions options);

/// Adds the options of passes that were `saved` to `options`, which has `compileFrom`. Throws a
/// `UsageError` for any of its own that comes too late to have an effect.
void resumeOptions(StringRef saved, CompileOptions &options);

} // namespace tenon
