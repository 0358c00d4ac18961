/// What passes ask of an op, in place of listing ops. `Ops.td` gives each op its traits.

#pragma once

#include "mlir/IR/OpDefinition.h"

namespace tenon {
namespace traits {

template <typename Op, template <typename> class Trait>
using Base = mlir::OpTrait::TraitBase<Op, Trait>;

/// Each element of the result is a copy of an element of an operand: a view, a pad or a concat.
template <typename Op> struct MovesData : Base<Op, MovesData> {};
/// It moves the data of one operand, so it only changes an index.
template <typename Op> struct View : Base<Op, View> {};
/// A view that has each element of its operand once.
template <typename Op> struct Rearranges : Base<Op, Rearranges> {};
/// A view that keeps the elements' order too, and so is its operand's memory.
template <typename Op> struct Aliases : Base<Op, Aliases> {};

/// A constant that is stored with the program.
template <typename Op> struct StoredConstant : Base<Op, StoredConstant> {};
/// One whose elements are at hand: see `constantOf`.
template <typename Op> struct Literal : Base<Op, Literal> {};

/// A sum of products of the elements of two operands.
template <typename Op> struct Contraction : Base<Op, Contraction> {};
/// Its regions may run any number of times.
template <typename Op> struct ControlFlow : Base<Op, ControlFlow> {};
/// Its region computes one scalar for each index.
template <typename Op> struct ScalarBody : Base<Op, ScalarBody> {};

} // namespace traits

/// `op` may be null, as for a block's argument.
template <template <typename> class Trait> bool has(mlir::Operation *op) {
  return op && op->hasTrait<Trait>();
}

/// The value that `value` comes from through ops with `Trait`, by their first operands.
template <template <typename> class Trait> mlir::Value lookThrough(mlir::Value value) {
  while (has<Trait>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

} // namespace tenon
