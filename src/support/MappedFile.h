#pragma once

#include "support/LLVM.h"

#include <memory>

namespace tenon {

/// The bytes of a file, mapped where it is large enough for that to pay.
struct MappedFile {
  /// Throws an `Error` that gives the reason, but not the path.
  static MappedFile open(StringRef path);
  static MappedFile open(int descriptor);

  /// False once a path has been opened that leads to memory or to a pipe.
  static bool areAllOnDisk();

  /// Notes that about `bytes` of mapped files are being read. Now and then, their pages are given
  /// back to the page cache, so that the process does not grow to the size of the model.
  static void noteRead(int64_t bytes);

  StringRef bytes;
  /// Keeps `bytes` alive.
  std::shared_ptr<const void> owner;
};

} // namespace tenon
