#pragma once

#include "support/LLVM.h"

#include "llvm/Support/FileSystem.h"

#include <string>

namespace tenon {

/// A file that takes the place of `path` only at `finish`. What cannot be replaced by name is
/// written directly: a pipe, a device, a memfd, or `-` for standard output. Failures throw `Error`.
class OutputFile {
public:
  explicit OutputFile(StringRef path);
  OutputFile(const OutputFile &) = delete;
  OutputFile &operator=(const OutputFile &) = delete;
  ~OutputFile();

  void write(StringRef bytes);
  /// Does all of `finish` but the renaming, so that two files can be replaced together.
  void complete();
  void finish();

  /// Whether writing to `other` would replace the same file.
  bool isAt(StringRef other) const;

private:
  [[noreturn]] void refuse(std::error_code cause) const;

  std::string path;
  /// `path`, past any symbolic links.
  std::string destination;
  /// Empty unless an unfinished file exists.
  std::string temporary;
  int descriptor = -1;
};

} // namespace tenon
