#pragma once

#include "support/Flags.h"

namespace tenon {

/// The options of every export.
struct ExportOptions {
  /// By default, the source's name for the function.
  std::string functionName;
  std::vector<std::string> demoted;
  bool isBytecode = false;
  bool usesDynamicOps = false;
  /// The path of a safetensors file, or empty.
  std::string externalWeights;

  void declare(Flags &flags) {
    flags.add("func-name", functionName, "The name of the exported function");
    flags.add("demote", demoted, "A type to export as 32 bits: i64 or f64",
              llvm::cl::CommaSeparated);
    flags.add("emit-bytecode", isBytecode, "Export bytecode, not text");
    flags.add("dynamic-ops", usesDynamicOps, "Use all of StableHLO's ops for dynamic shapes");
    flags.add("external-weights", externalWeights, "The .safetensors file to write the weights to");
  }
};

} // namespace tenon
