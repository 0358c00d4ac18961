#pragma once

#include "exporters/Options.h"
#include "formats/Source.h"
#include "frontend/Import.h"
#include "transforms/PassContext.h"

namespace tenon {

/// The help for `--emit`, which lists the kinds of output.
StringRef emitHelp();

/// `declare` makes each option a flag of `tenon-compile`, and says what it does. An option that a
/// pass reads belongs in `PassOptions`.
struct CompileOptions {
  ReadOptions reading;
  ImportOptions importing;
  PassOptions passes;
  ExportOptions exporting;
  std::string entryName = "main";
  std::string target = "host";
  /// The name of an `OutputKind`.
  std::string emit = "artifact";
  /// Otherwise the IR is verified only before the first pass and after the last.
  bool verifyEach = false;
  /// Some of `allOptimizations`.
  std::vector<std::string> disabled;
  /// Each is `import`, `core`, `kernels` or a pass.
  std::string compileFrom;
  std::string compileTo;
  std::string dumpDirectory;

  void declare(Flags &flags) {
    flags.add("display-name", reading.displayName, "What messages call the model");
    flags.add("data-dir", reading.dataDirectory, "The folder of the model's external data");
    flags.add("function", reading.function, "The function of an MLIR file to compile");
    flags.add("fake-weights", reading.fakesWeights, "Make up weights that were stripped");
    flags.add("parameters", reading.parameters, "A file of external parameters: [SCOPE=]FILE");
    flags.add("custom-ops", reading.customOps, "An ONNX file of functions, or an object file");
    flags.add("c-op", reading.cOps, "Gives an op a C function: OP=FUNCTION(INPUTS) -> OUTPUTS");
    flags.add("keep-op", reading.keptOps, "An op that an export leaves whole, as a call");
    flags.add("shape", importing.shapes, "Names or fixes an input's dims: NAME=batch,128");
    flags.add("assume", importing.assumptions, "A condition on dims, checked on entry");
    flags.add("outputs", importing.outputs, "A value to return");
    passes.declare(flags);
    exporting.declare(flags);
    flags.add("entry", entryName, "The name of the entry point");
    flags.add("target", target, "host, x86-64, aarch64, or levels and CPUs with commas");
    flags.add("emit", emit, emitHelp());
    flags.add("verify-each", verifyEach, "Verify the IR after every pass");
    flags.add("disable", disabled, "An optimisation to do without");
    flags.add("compile-from", compileFrom, "The phase that MODEL is a snapshot of");
    flags.add("compile-to", compileTo, "Write a snapshot after this phase, and stop");
    flags.add("dump-ir", dumpDirectory, "A folder for the IR after each pass");
  }

  bool isEnabled(StringRef optimization) const {
    return !llvm::is_contained(disabled, optimization);
  }
};

/// Throws a `UsageError` for options that are unknown or do not go together.
void checkOptions(const CompileOptions &options);

} // namespace tenon
