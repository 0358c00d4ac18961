#pragma once

#include "cpu/Target.h"
#include "driver/Options.h"
#include "driver/Summary.h"
#include "support/OutputFile.h"

namespace tenon {

/// An entry point whose ops are kernels.
struct CompiledEntry {
  StringRef name;
  mlir::func::FuncOp function;
  Summary *summary;
};

inline constexpr llvm::StringLiteral shareMemory = "share-memory";
inline constexpr llvm::StringLiteral optimizeCode = "optimize-code";

/// Writes `options.product`, which lies beyond the kernels. Equal weights are stored once.
void generateCode(ArrayRef<CompiledEntry> entries, ArrayRef<cpu::Target> targets,
                  const CompileOptions &options, StringRef outputPath, Reporter &reporter);

template <typename Printable> void writeText(StringRef path, const Printable &text) {
  std::string bytes;
  llvm::raw_string_ostream(bytes) << text << '\n';
  OutputFile file(path);
  file.write(bytes);
  file.finish();
}

} // namespace tenon
