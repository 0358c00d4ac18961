#pragma once

#include "support/MappedFile.h"

#include "llvm/ADT/StringMap.h"

namespace tenon::torch {

/// A text file, made ready for MLIR's parser.
struct Text {
  /// Takes UTF-8 or UTF-16, and what is inside a Markdown fence. Lines keep their numbers.
  explicit Text(const MappedFile &file);

  /// All before the resources. The parser would hold several copies of those.
  std::string code;
  /// The hex digits of each resource's data, in the file.
  llvm::StringMap<StringRef> resources;

private:
  void findResources(StringRef section);

  /// The text as UTF-8, if the file has another encoding.
  std::string converted;
};

} // namespace tenon::torch
