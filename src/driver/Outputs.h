#pragma once

#include "cpu/target/Target.h"
#include "driver/Options.h"
#include "driver/Passes.h"
#include "driver/Summary.h"

namespace tenon {

struct CompiledEntry {
  StringRef name;
  /// The source graph in the phase `Read`, and afterwards a module with one core function.
  mlir::ModuleOp module;
  Summary *summary;

  mlir::func::FuncOp function() const {
    return *mlir::ModuleOp(module).getOps<mlir::func::FuncOp>().begin();
  }
};

/// A model that has been through the phase that its output needs.
struct OutputJob {
  ArrayRef<CompiledEntry> entries;
  ArrayRef<cpu::Target> targets;
  const CompileOptions &options;
  /// `-` is the standard output.
  StringRef path;
  Reporter &reporter;

  void begin(StringRef step) const;
};

/// A value of `--emit`.
struct OutputKind {
  enum Form : uint8_t {
    /// Shows one entry point as the compiler has it.
    Stage,
    /// One entry point for another compiler.
    Export,
    /// All the entry points, for one target.
    Listing,
    /// All the entry points, for all the targets.
    Binary,
  };

  llvm::StringLiteral name;
  Phase phase;
  Form form;
  void (*write)(const OutputJob &job);
  /// Of an export: loads the dialects that it takes to read one.
  void (*loadDialects)(mlir::MLIRContext &context) = nullptr;
};

/// Writes the export at `path`, of any kind, as text.
void printExport(StringRef path, StringRef outputPath);

/// Throws a `UsageError` if there is none.
const OutputKind &outputKindNamed(StringRef name);

} // namespace tenon
