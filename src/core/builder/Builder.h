#pragma once

#include "core/Tensor.h"
#include "core/ir/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"

namespace tenon {

inline mlir::Value valueOf(Tensor tensor) {
  return mlir::Value::getFromOpaquePointer(tensor.opaque());
}
inline Tensor tensorOf(mlir::Value value) { return Tensor(value.getAsOpaquePointer()); }
SmallVector<mlir::Value> valuesOf(ArrayRef<Tensor> tensors);
Tensors tensorsOf(mlir::ValueRange values);

/// `generate` for a pass: the shape is that of an existing tensor, and is taken as it is.
Tensor generateUnchecked(ArrayRef<Dim> shape, function_ref<Tensor(Index)> element);

/// The sum of the products of the scalars `factors(index)`. For back ends: see `tn.dot`.
Tensor dot(const DotSpec &spec, ArrayRef<Dim> extents, function_ref<Tensors(Index)> factors);

/// The index of the same element after a reshape from the shape `from` to the shape `to`.
Dims reshapeIndex(Index index, ArrayRef<Dim> from, ArrayRef<Dim> to);
/// The index in a tensor of the shape `operand` that `index` reads once it is broadcast to
/// `result`.
Dims broadcastIndex(Index index, ArrayRef<Dim> result, ArrayRef<Dim> operand);
/// The position of `index` in row-major order.
Dim linearize(Index index, ArrayRef<Dim> shape);
Dims delinearize(Dim position, ArrayRef<Dim> shape);

/// Computes the result of an op of constant shape, without regions, from its tensor operands. The
/// interpreter, which lies above this layer, supplies it.
using Evaluator = Array (*)(mlir::Operation *op, ArrayRef<Array> operands);

struct Input {
  std::string name;
  DType dtype;
  /// Constants and symbols. Inputs that share a symbol have equal sizes there.
  Dims shape;
};

/// The state behind the functions of `Tensor.h`, which use the newest builder of their thread.
class Builder {
public:
  /// Starts the function `name` at the end of `module`. `finish` completes it.
  Builder(mlir::ModuleOp module, StringRef name, ArrayRef<Input> inputs, Evaluator evaluator);
  /// Edits `function`, knowing the ranges of its symbols and the requirements on its inputs. A
  /// pass only says again what was checked on import, so it adds no checks outside scalar bodies.
  Builder(mlir::func::FuncOp function, Evaluator evaluator);
  Builder(const Builder &) = delete;
  Builder &operator=(const Builder &) = delete;
  ~Builder();

  static Builder &current();

  Tensors inputs();
  mlir::func::FuncOp finish(ArrayRef<Tensor> outputs, ArrayRef<std::string> names);

  /// New ops get this location. Run-time errors quote it: see `describe`.
  void setLocation(mlir::Location newLocation) { location = newLocation; }
  /// New ops go before `op`, and get its location.
  void moveBefore(mlir::Operation *op);

  /// Erases `op`, and gives its users `value`, whose dims have the same values as its result's.
  void replace(mlir::Operation *op, Tensor value);

  Facts &facts() { return known; }
  mlir::OpBuilder &ops() { return builder; }
  mlir::MLIRContext *context() const { return builder.getContext(); }

  //===--- For those who add core ops or passes ---===//

  TensorType type(ArrayRef<Dim> shape, DType dtype) const;
  mlir::NamedAttribute attribute(StringRef name, ArrayRef<Dim> dims) const;
  mlir::NamedAttribute attribute(StringRef name, ArrayRef<int64_t> numbers);
  mlir::NamedAttribute attribute(StringRef name, int64_t number);
  mlir::NamedAttribute attribute(Function applied);

  /// Adds an op as it is, with an operand for each symbol that it needs.
  mlir::Operation *insert(StringRef name, mlir::ValueRange operands, mlir::TypeRange results,
                          ArrayRef<mlir::NamedAttribute> attributes = {}, int regions = 0);
  /// Adds an op of one result, or what it folds to.
  template <typename Op>
  Tensor make(ArrayRef<Tensor> operands, ArrayRef<Dim> shape, DType dtype,
              ArrayRef<mlir::NamedAttribute> attributes = {}) {
    return fold(insert(Op::getOperationName(), valuesOf(operands), type(shape, dtype), attributes));
  }
  /// Gives `op` the symbol operands that it needs now, after a change to it.
  void linkSymbols(mlir::Operation *op);

  /// Notes `token`, of a `SymbolType`, as the definition of its symbol, and declares its range.
  Dim define(mlir::Value token);
  /// Whether all the symbols of `dim` are defined at the place where ops go.
  bool isVisible(Dim dim) const;
  /// `dim` simplified, or a symbol for it if it has grown too large.
  Dim settle(Dim dim);
  /// A new symbol for the value of an `I64` scalar.
  Dim bindAnew(Tensor scalar);
  /// `x` under `shape`, which the caller knows to have the same values.
  Tensor refine(Tensor x, ArrayRef<Dim> shape);
  /// `x` under a type that says what is known now.
  Tensor simplifyType(Tensor x);

  /// While one lives, ops go at the end of `block` and new facts are its own.
  class Scope {
  public:
    Scope(Builder &builder, mlir::Block *block);
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    ~Scope();

  private:
    Builder &builder;
    mlir::OpBuilder::InsertionGuard place;
    Facts outer;
    mlir::Location location;
  };

  /// Whether ops go into a region, which may never run.
  bool isNested() const;
  /// Whether `require` has work to do where ops go.
  bool checksRequirements() const;

private:
  Tensor fold(mlir::Operation *op);

  mlir::func::FuncOp function;
  mlir::OpBuilder builder;
  mlir::Location location;
  Evaluator evaluator;
  Facts known;
  DenseMap<Dim, mlir::Value> tokens;
  Builder *previous;
  bool isEditing = true;
};

} // namespace tenon
