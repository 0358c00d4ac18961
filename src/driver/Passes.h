#pragma once

#include "transforms/PassContext.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <variant>

namespace tenon {

/// How far a model has come.
enum class Phase : uint8_t { Read, Import, Core, Kernels };

/// A pass takes one function, with or without its context. One that must see all the entry points
/// of a model at once takes them with the context of the first.
using PassFunction =
    std::variant<void (*)(mlir::func::FuncOp), void (*)(mlir::func::FuncOp, const PassContext &),
                 void (*)(ArrayRef<mlir::func::FuncOp>, const PassContext &)>;

void run(PassFunction pass, ArrayRef<mlir::func::FuncOp> entries, ArrayRef<PassContext> contexts);

/// The context for the passes of `function`.
PassContext contextOf(mlir::func::FuncOp function, const PassOptions &options, Reporter &reporter);

struct Pass {
  llvm::StringLiteral name;
  Phase phase;
  PassFunction run;
  /// Of an optimisation: what runs in its place when it is disabled.
  std::optional<PassFunction> runDisabled;
};

/// Every pass, in order.
ArrayRef<Pass> allPasses();

/// How many passes a model has been through at the end of `phase`.
size_t passesIn(Phase phase);
/// The same for a phase or a pass by its name, which the user gave to `option`.
size_t passesIn(StringRef name, StringRef option);

/// Two optimisations of the back end that are no passes.
inline constexpr llvm::StringLiteral shareMemory = "share-memory";
inline constexpr llvm::StringLiteral optimizeCode = "optimize-code";
/// What can be disabled, in order. A model means the same without any of them.
std::vector<StringRef> allOptimizations();

} // namespace tenon
