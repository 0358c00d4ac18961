#pragma once

#include "core/builder/Builder.h"

namespace tenon::tosa {

/// Tests at run time what the export assumes about the values of tensors. TOSA cannot stop a run,
/// so a failed test turns every float result into NaN.
class Guards {
public:
  explicit Guards(Builder &builder) : builder(builder) {}

  /// These hold at the end of `block`. Its own requirements need not be added.
  void add(mlir::Block *block, Condition condition) { conditions[block].push_back(condition); }
  void add(mlir::Block *block, Tensor truth) { truths[block].push_back(truth); }

  /// Builds the tests, while `function` still has its requirements and its own dims.
  void test(mlir::func::FuncOp function);
  /// Makes the results depend on them.
  void apply(mlir::func::FuncOp function) const;

private:
  using Bindings = SmallVector<BindOp>;

  /// Each is null if there is nothing to test.
  Tensor test(mlir::Block &block, Bindings bindings);
  Tensor test(IfOp op, const Bindings &bindings);

  Builder &builder;
  DenseMap<mlir::Block *, SmallVector<Condition>> conditions;
  DenseMap<mlir::Block *, Tensors> truths;
  Tensor allHold;
};

/// Whether `result` can hold a NaN.
bool showsFailure(mlir::Value result);

} // namespace tenon::tosa
