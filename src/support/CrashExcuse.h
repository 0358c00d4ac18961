#pragma once

#include "support/LLVM.h"

#include <string>
#include <utility>

namespace tenon {

/// While one lives, a crash is the file's fault, and the compiler's last words are `message`. It is
/// for MLIR's readers, which trust their input and recurse without limit.
class CrashExcuse {
public:
  explicit CrashExcuse(std::string message) { text = std::move(message); }
  CrashExcuse(const CrashExcuse &) = delete;
  CrashExcuse &operator=(const CrashExcuse &) = delete;
  ~CrashExcuse() { text.clear(); }

  /// Empty if a crash would be a bug.
  static StringRef current() { return text; }

private:
  static inline std::string text;
};

} // namespace tenon
