#pragma once

#include "support/LLVM.h"

#include <memory>

namespace tenon {

/// The bytes of a file, mapped where it is large enough for that to pay.
struct MappedFile {
  /// Throws an `Error` that gives the reason, but not the path.
  static MappedFile open(StringRef path);

  StringRef bytes;
  /// Keeps `bytes` alive.
  std::shared_ptr<const void> owner;
};

} // namespace tenon
