#pragma once

#include "artifact/Artifact.h"

namespace tenon {

/// What goes with an object file: for `models/text-encoder.o`, `models/text-encoder.h` declares
/// `tenon_text_encoder`.
struct CHeader {
  /// Throws a `UsageError` for a path that no header can lie beside.
  explicit CHeader(StringRef objectPath);

  std::string textFor(const Artifact &artifact) const;

  std::string path;
  std::string symbol;
};

} // namespace tenon
