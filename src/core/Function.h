#pragma once

#include "support/Array.h"

namespace tenon {

/// A scalar function. `Functions.def` defines each.
enum class Function : uint8_t {
#define TENON_FUNCTION(Name, ...) Name,
#include "core/Functions.def"
};

struct FunctionInfo {
  /// `Number` is all but bool; `Bits` is integers and bool.
  enum class Domain : uint8_t { Any, Number, Float, Integer, Bits };
  /// `Same` is the last operand's dtype; a `Given` one is part of the op.
  enum class Result : uint8_t { Same, Bool, Given };

  StringRef name;
  int arity;
  Domain domain;
  Result result;
  int cost;

  bool accepts(DType dtype) const;
};

const FunctionInfo &infoOf(Function function);
std::optional<Function> functionNamed(StringRef name);

/// Whether `tn.reduce` takes it: add, mul, min and max.
bool isReduction(Function function);
/// The reduction of no elements, as an array of rank 0.
Array identityOf(Function reduction, DType dtype);

} // namespace tenon
