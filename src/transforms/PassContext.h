#pragma once

#include "support/Flags.h"
#include "support/Reporter.h"
#include "transforms/CostModel.h"

namespace tenon {

enum class WeightBits : uint8_t { All = 0, Four = 4, Eight = 8 };

enum class CacheType : uint8_t { Same, F16, Int8 };

enum class Precision : uint8_t { Full, Sixteen };

/// The options that passes read. `tenon-compile` and `tenon-opt` take each as a flag.
struct PassOptions {
  /// Such as `present.*=past.*`, or `auto`: outputs that feed inputs of the next call.
  std::vector<std::string> carries;
  bool lastLogits = false;
  CacheType cacheType = CacheType::Same;
  /// What the weights of matrix products are rounded to.
  WeightBits weightBits = WeightBits::All;
  /// Of the operands of products, convolutions and attention.
  Precision precision = Precision::Full;
  /// Patterns for the nodes whose operands stay f32 all the same.
  std::vector<std::string> keptInF32;

  /// `flags` is `Flags`, or another visitor with its methods. Each default must be zero or empty.
  void declare(auto &flags) {
    using llvm::cl::values;
    flags.readBy("mark-carried")
        .add("carry", carries, "Feeds an output to the next call: OUT=IN, or auto");
    flags.readBy("last-logits")
        .add("last-logits", lastLogits, "Compute only the last position's logits");
    flags.readBy("narrow-caches")
        .add("kv-cache", cacheType, "Round a carried KV cache",
             values(clEnumValN(CacheType::F16, "f16", "to 16 bits"),
                    clEnumValN(CacheType::Int8, "int8", "to 8 bits")));
    flags.readBy("quantize-weights")
        .add("quantize-weights", weightBits, "Round the weights of matrix products",
             values(clEnumValN(WeightBits::Eight, "int8", "to 8 bits"),
                    clEnumValN(WeightBits::Four, "int4", "to 4 to 6 bits")));
    flags.readBy("choose-int16")
        .add("precision", precision, "The bits of the operands of products",
             values(clEnumValN(Precision::Full, "32", "f32"),
                    clEnumValN(Precision::Sixteen, "16", "scaled i16")));
    flags.readBy("choose-int16")
        .add("keep-f32", keptInF32, "Nodes that --precision 16 leaves alone");
  }
};

/// What a pass may ask for besides its function.
struct PassContext {
  const PassOptions &options;
  CostModel cost;
  Reporter &reporter;
};

} // namespace tenon
