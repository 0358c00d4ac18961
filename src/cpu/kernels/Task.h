#pragma once

#include "core/ir/Ops.h"
#include "cpu/Target.h"
#include "cpu/codegen/Context.h"

#include <variant>

namespace tenon::cpu {

/// What a task reads from its arguments: the value of a symbol, the memory of a tensor, or the text
/// of a message. So kernels that differ only in these have the same code, which is compiled once.
using Capture = std::variant<Dim, mlir::Value, llvm::Constant *>;

/// How to run a kernel.
struct Launch {
  llvm::Function *task;
  SmallVector<Capture> captures;
  /// The task shares out this many items, at least `grain` at a time.
  Dim items;
  Dim grain;
};

/// What all the kernels of a program are emitted with.
struct Workshop {
  llvm::Module &module;
  const Target &target;
  Facts &facts;

  /// An internal function with the target's features.
  llvm::Function *addFunction(StringRef name, llvm::Type *result,
                              ArrayRef<llvm::Type *> parameters) const;
};

/// A `TenonTask` that is being emitted.
class Task {
public:
  Task(Workshop &workshop, StringRef family);

  Val capture(Capture what);
  /// Stops the call with `message` if `condition` holds. `emitValues` gives the message's values.
  void failIf(Val condition, mlir::Location location, const Message &message,
              function_ref<Vals()> emitValues);
  Launch finish(Dim items, Dim grain);

  Workshop &workshop;
  Code code;
  Context context;
  /// The items to do.
  Val begin;
  Val end;

private:
  SmallVector<Capture> captures;
  Vals captured;
};

} // namespace tenon::cpu
