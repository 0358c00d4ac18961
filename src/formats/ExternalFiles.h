#pragma once

#include "support/MappedFile.h"

#include "llvm/ADT/StringMap.h"

namespace tenon {

/// The files of weights that a model names. Each is mapped once.
class ExternalFiles {
public:
  /// They must lie in `dataDirectory` or, if that is empty, beside the model. An inherited
  /// file, which is how Python gives a module's weights, stands for a folder that has only that.
  ExternalFiles(StringRef modelPath, StringRef dataDirectory);

  const MappedFile &open(StringRef location);
  /// Fails unless `checksum` is the SHA-1, in hex, of the file or of that `part` of it.
  void verify(StringRef location, StringRef part, StringRef checksum);

private:
  std::string modelPath;
  std::string directory;
  llvm::StringMap<MappedFile> files;
  llvm::StringMap<std::string> digests;
};

} // namespace tenon
