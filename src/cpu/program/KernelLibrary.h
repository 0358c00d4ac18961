#pragma once

#include "cpu/kernels/Task.h"

#include "llvm/Transforms/Utils/FunctionComparator.h"

namespace tenon::cpu {

/// Emits kernels, and keeps one copy of those with the same code, such as those of a model's
/// layers.
class KernelLibrary {
public:
  explicit KernelLibrary(EmitContext &context) : context(context) {}

  Launches emit(Kernel kernel);

private:
  /// `task`, or an earlier one that takes its place.
  llvm::Function *share(llvm::Function *task);

  EmitContext &context;
  llvm::GlobalNumberState numbers;
  DenseMap<uint64_t, SmallVector<llvm::Function *, 1>> tasksByHash;
};

} // namespace tenon::cpu
