#pragma once

#include "cpu/Target.h"

#include "llvm/IR/Module.h"

namespace tenon::cpu {

std::unique_ptr<llvm::Module> startModule(llvm::LLVMContext &context, const Target &target);

/// Cleans up what the emitters left. They have done the vectorising and unrolling themselves.
void optimize(llvm::Module &module, const Target &target);

std::string printAssembly(llvm::Module &module, const Target &target);

/// Compiles parts of `module` side by side, and links them to a shared object with no undefined
/// symbols.
std::string buildSharedObject(llvm::Module &module, const Target &target);

} // namespace tenon::cpu
