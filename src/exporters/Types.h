#pragma once

#include "core/ir/Dialect.h"
#include "support/Reporter.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"

namespace tenon::exporters {

/// The builtin types and attributes for the core's dtypes and arrays, after any demotion.
class Types {
public:
  /// Whether a dialect writes `u8` as `i8` or as `ui8`.
  enum class Integers : uint8_t { Signless, Unsigned };

  /// Throws a `UsageError` unless each of `demoted` is `i64` or `f64`.
  Types(mlir::MLIRContext *context, ArrayRef<std::string> demoted, Reporter &reporter,
        Integers integers = Integers::Signless);

  DType demoted(DType dtype) const;
  /// An element of a narrow type is the byte that holds it.
  mlir::Type element(DType dtype) const;
  mlir::RankedTensorType tensor(TensorType type) const;
  mlir::FunctionType function(mlir::TypeRange arguments, mlir::TypeRange results) const;

  /// `number`, saturated to the sizes that the target can have.
  int64_t size(int64_t number) const;
  // A constant in its demoted type, saturated. A warning about a lost value names `node`.
  int64_t demoted(int64_t value, DType dtype, mlir::Location node);
  Array demoted(const Array &array, mlir::Location node);

  // These take demoted arrays.
  mlir::TypedAttr scalar(const Array &array, int64_t position = 0) const;
  mlir::TypedAttr dense(const Array &array) const;
  /// Refers to the bytes of `array`, and keeps them alive.
  mlir::TypedAttr resource(const Array &array, StringRef name) const;

private:
  mlir::MLIRContext *context;
  Reporter &reporter;
  Integers integers;
  bool demotesIntegers = false;
  bool demotesFloats = false;
  bool hasWarned = false;
};

/// The name of the resource that holds the weight at `position` in the table.
inline std::string weightName(int64_t position) { return format("weight{0}", position); }

inline bool hasNoElements(ArrayRef<Dim> shape) { return llvm::is_contained(shape, Dim(0)); }

/// Static wherever a dim is constant.
mlir::RankedTensorType tensorType(ArrayRef<Dim> shape, mlir::Type element);

} // namespace tenon::exporters
