#pragma once

#include "cpu/object/MachineCode.h"
#include "driver/Outputs.h"

namespace tenon {

/// Turns the kernels of all the entry points into one LLVM module for each target.
class Backend {
public:
  explicit Backend(const OutputJob &job) : job(job) {}

  /// Fills `programs`, `artifact` and the entries' summaries. Equal weights are stored once.
  void emitKernels();
  /// The same, and then runs LLVM's passes.
  void emitOptimized();

private:
  const OutputJob &job;
  llvm::LLVMContext context;

public:
  std::vector<cpu::Program> programs;
  Artifact artifact;
};

} // namespace tenon
