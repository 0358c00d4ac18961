#pragma once

#include "support/LLVM.h"

namespace tenon {

/// Hears what the compiler has to say short of an error. This base class drops it.
class Reporter {
public:
  virtual ~Reporter() = default;
  virtual void warn(StringRef message) {}
  /// `done` of `total` steps of `phase` are finished. `total` is 0 where steps are not counted.
  virtual void progress(StringRef phase, int64_t done = 0, int64_t total = 0) {}
};

} // namespace tenon
