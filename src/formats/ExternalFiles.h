#pragma once

#include "support/MappedFile.h"

#include "llvm/ADT/StringMap.h"

namespace tenon {

/// The files of weights that a model names. Each is mapped once.
class ExternalFiles {
public:
  /// They must lie in `dataDirectory` or, if that is empty, beside the model.
  ExternalFiles(StringRef modelPath, StringRef dataDirectory);

  const MappedFile &open(StringRef location);

private:
  std::string modelPath;
  std::string directory;
  llvm::StringMap<MappedFile> files;
};

} // namespace tenon
