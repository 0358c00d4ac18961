#pragma once

#include "formats/Source.h"
#include "frontend/Import.h"

namespace tenon {

/// What the compiler writes, in the order in which it comes to each.
enum class Product : uint8_t { Source, Core, Kernels, Summary, LLVM, Assembly, Artifact };

struct CompileOptions {
  ReadOptions reading;
  ImportOptions importing;
  std::string target = "host";
  Product product = Product::Artifact;
  /// Runs the verifier after every pass, and not only after the import.
  bool verifyEach = false;
};

} // namespace tenon
