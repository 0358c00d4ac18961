#pragma once

#include "core/Tensor.h"
#include "core/ir/Dialect.h"
#include "core/ir/Dot.h"
#include "core/ir/Traits.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace tenon {

struct Quantization;

/// In lists of operands, results and block arguments, the tensors come first and then the symbols.
mlir::ValueRange tensorsIn(mlir::ValueRange values);
mlir::ValueRange tokensIn(mlir::ValueRange values);
Dims symbolsIn(mlir::ValueRange values);

/// The tensors that the block of `region` yields.
mlir::ValueRange yieldedBy(mlir::Region &region);

/// The symbols in the result types and attributes of `op` that it neither defines nor has in the
/// types of its tensor operands.
Dims symbolsNeededBy(mlir::Operation *op);

/// Replaces each dim in the attributes and result types of `op`.
void mapDims(mlir::Operation *op, function_ref<Dim(Dim)> replace);

/// Where a symbol that `tn.if` or `tn.while` defines gets its value: the first axis of one of
/// `tensors` that is just that symbol.
struct AxisOf {
  size_t tensor;
  size_t axis;
};
std::optional<AxisOf> findAxis(Dim symbol, mlir::ValueRange tensors);

/// How many values the symbol of `token` takes, if it is the index of a scalar body or a loop in
/// one.
std::optional<Dim> extentOf(mlir::Value token);

/// The elements of `value`, if `tn.constant` or `tn.weight` defines it.
std::optional<Array> constantOf(mlir::Value value);

/// Whether `op` is in the body of `tn.generate` or `tn.update`.
bool isInScalarBody(mlir::Operation *op);

/// Checks that each symbol of `function` has one definition, which the ops that mention it use.
mlir::LogicalResult verifySymbols(mlir::Operation *function);

/// The op that holds the elements of `value`, if they are stored with the program, or else null.
mlir::Operation *storedConstantOf(mlir::Value value);

/// How much `address` grows with each step of `index`, if that is the same for all steps.
std::optional<Dim> strideIn(Dim address, Dim index);

struct GuardedLoad;

} // namespace tenon

#include "core/ir/Interfaces.h.inc"

#define GET_OP_CLASSES
#include "core/ir/Ops.h.inc"

namespace tenon {

/// The left factor of a `tn.dot`: what `load` reads where `guard` is 1, and elsewhere `fill`.
struct GuardedLoad {
  /// Null if the guard is 0.
  LoadOp load;
  Dim guard;
  /// 0, or the zero point of bytes.
  uint8_t fill = 0;
};

/// The `tn.dot` of a contraction, or null for any other op.
DotOp dotOf(mlir::Operation *kernel);

/// Whether there is a `tn.fold` in `op`.
bool hasLoop(mlir::Operation *op);

} // namespace tenon
