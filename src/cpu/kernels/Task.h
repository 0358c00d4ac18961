#pragma once

#include "core/ir/Ops.h"
#include "cpu/codegen/RuntimeContext.h"
#include "cpu/partition/Partition.h"
#include "cpu/target/Target.h"
#include "transforms/CostModel.h"

#include <variant>

namespace tenon::cpu {

/// A constant that a kernel wants in a form of its own.
struct DerivedWeight {
  int64_t bytes;
  std::function<Array()> compute;
  /// Those with the same source and form are stored once.
  const void *source;
  int64_t form;
};

/// Memory that a kernel may use while it runs.
struct Scratch {
  bool operator==(const Scratch &) const = default;
};

/// What a task reads from its arguments: the value of a symbol, the text of a message, or some
/// memory. So kernels that differ only in these have the same code, which is compiled once.
using Capture =
    std::variant<Dim, llvm::Constant *, mlir::Value, std::shared_ptr<DerivedWeight>, Scratch>;

/// How to run a task.
struct Launch {
  llvm::Function *task;
  SmallVector<Capture> captures;
  /// The task shares out this many items, at least `grain` at a time.
  Dim items;
  Dim grain;
  Dim scratchBytes;

  /// The same where `test` is not negative, and elsewhere a launch that does nothing.
  Launch onlyIf(Dim test) const {
    return {task, captures, select(test, items, 0), grain, select(test, scratchBytes, 0)};
  }
};

/// They run in order, and have the same scratch memory.
using Launches = SmallVector<Launch, 1>;

/// What all the kernels of a program are emitted with.
struct EmitContext {
  llvm::Module &module;
  const Target &target;
  Facts &facts;
  CostModel cost;
  /// A symbol for the number of threads. It may change how work is shared, but never a result.
  Dim threads;

  Machine machine() const { return {threads, target.caches}; }
  /// An internal function with the target's features.
  llvm::Function *addFunction(StringRef name, llvm::Type *result,
                              ArrayRef<llvm::Type *> parameters) const;
  /// Calls the function `name`, which all kernels share. `emitBody` runs the first time.
  void callShared(StringRef name, ArrayRef<Val> arguments,
                  function_ref<void(Code &, ArrayRef<Val>)> emitBody) const;
};

/// A `TenonTask` that is being emitted.
class Task {
public:
  Task(EmitContext &context, StringRef family);

  Val capture(Capture what);
  /// Stops the call with `message` if `condition` holds. `emitValues` gives the message's values.
  void failIf(Val condition, mlir::Location location, const Message &message,
              function_ref<Vals()> emitValues);
  /// From here to the task's end, subnormal results are 0. Some CPUs take a hundred cycles for one.
  void flushSubnormals();
  /// Ends the current block by returning.
  void leave();
  Launch finish(Dim items, Dim grain);
  Launch finish(const Partition &partition) { return finish(partition.items(), partition.grain); }

  EmitContext &context;
  Code code;
  RuntimeContext runtime;
  /// The items to do.
  Val begin;
  Val end;
  Val thread;
  /// Whether all threads have the same scratch memory. The kernel's next task then finds it as it
  /// was left.
  bool sharesScratch = false;
  /// What each thread has taken so far.
  Dim scratchBytes;
  /// Stands for the distance between the scratch memory of two threads, which `finish` works out.
  Dim scratchStride = Dim::fresh("scratch");

private:
  SmallVector<Capture> captures;
  Vals captured;
  /// The caller's floating-point modes, if the task has changed them.
  Val savedModes;
};

} // namespace tenon::cpu
