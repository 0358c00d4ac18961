#pragma once

#include "support/Array.h"

#include "llvm/ADT/StringMap.h"

namespace tenon {

/// An entry of a file of named weights.
struct StoredTensor {
  /// Its data, or else a pattern that repeats to fill `size` bytes.
  StringRef bytes;
  uint64_t size = 0;
  /// As the torch dialect spells it, if the file gives it.
  std::string element;
  std::optional<Sizes> shape;
};

using StoredTensors = llvm::StringMap<StoredTensor>;

} // namespace tenon
