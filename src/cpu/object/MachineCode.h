#pragma once

#include "artifact/Artifact.h"
#include "cpu/target/Target.h"

#include "llvm/IR/Module.h"

namespace tenon::cpu {

/// A model's code for one target.
struct Program {
  const Target &target;
  std::unique_ptr<llvm::Module> module;
};

Program startProgram(llvm::LLVMContext &context, const Target &target);

/// Says in `artifact` what each program needs of a CPU. All but the first become its variants.
/// One that needs no more than the one before it is dropped.
void describeTargets(std::vector<Program> &programs, Artifact &artifact);

/// Cleans up what the emitters left. They have done the vectorising and unrolling themselves.
void optimize(const Program &program);

std::string printAssembly(const Program &program);

/// Compiles parts of `program` side by side, each to an ELF object.
SmallVector<std::string> buildObjects(const Program &program);

/// Links each program to a shared object that names no library. The functions of custom ops come
/// from the object files among `customOps`. Only these may leave symbols undefined, for libc.
void addSharedObjects(ArrayRef<Program> programs, ArrayRef<std::string> customOps,
                      Artifact &artifact);

} // namespace tenon::cpu
