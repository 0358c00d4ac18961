/// What becomes of the options when a compile stops at a snapshot, and another goes on from there.

#pragma once

#include "driver/Options.h"

namespace tenon {

/// Throws a `UsageError` for an option that comes too late for `compileFrom` to have an effect.
void checkResumption(CompileOptions options);

/// The options of passes, and what is disabled, as JSON for a snapshot.
std::string saveOptions(CompileOptions options);

/// Adds the options of passes that were `saved` to `options`, which has `compileFrom`. Throws a
/// `UsageError` if it disables a pass that has run.
void resumeOptions(StringRef saved, CompileOptions &options);

} // namespace tenon
