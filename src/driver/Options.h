#pragma once

#include "formats/Source.h"
#include "frontend/Import.h"
#include "linalg/Options.h"

namespace tenon {

/// What the compiler writes, in the order in which it comes to each.
enum class Product : uint8_t {
  Source,
  Core,
  Linalg,
  Kernels,
  Summary,
  LLVM,
  Assembly,
  Object,
  Artifact
};

enum class WeightBits : uint8_t { All = 0, Four = 4, Eight = 8 };

enum class Precision : uint8_t { Full, Sixteen };

struct CompileOptions {
  ReadOptions reading;
  ImportOptions importing;
  std::string target = "host";
  Product product = Product::Artifact;
  /// Runs the verifier after every pass, and not only after the import.
  bool verifyEach = false;
  /// Some of `allOptimizations`.
  std::vector<std::string> disabled;
  /// A phase is `import`, `core`, `kernels` or a pass. With the first of these, the model is a
  /// snapshot of that phase. With the second, a snapshot is written in place of the product.
  std::string compileFrom;
  std::string compileTo;
  /// A folder for the IR after the import and after each pass.
  std::string dumpDirectory;
  /// Such as `present.*=past.*`, or `auto`: outputs that feed inputs of the next call.
  std::vector<std::string> carries;
  /// Computes the logits of the last position only.
  bool lastLogits = false;
  /// What the weights of matrix products are rounded to.
  WeightBits weightBits = WeightBits::All;
  /// Of the operands of products, convolutions and attention.
  Precision precision = Precision::Full;
  /// Patterns for the nodes whose operands stay f32 all the same.
  std::vector<std::string> keptInF32;
  linalg::Options exporting;
  std::string entryName = "main";
};

} // namespace tenon
