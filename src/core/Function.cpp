#include "core/Function.h"

#include <cmath>

namespace tenon {
namespace {

constexpr FunctionInfo table[] = {
#define TENON_FUNCTION(Name, name, arity, domain, result, cost)                                    \
  {#name, arity, FunctionInfo::Domain::domain, FunctionInfo::Result::result, cost},
#include "core/Functions.def"
};

} // namespace

bool FunctionInfo::accepts(DType dtype) const {
  switch (domain) {
  case Domain::Any:
    return true;
  case Domain::Number:
    return dtype != DType::Bool;
  case Domain::Float:
    return isFloat(dtype);
  case Domain::Integer:
    return isInteger(dtype);
  case Domain::Bits:
    return !isFloat(dtype);
  }
  return false;
}

const FunctionInfo &infoOf(Function function) { return table[static_cast<int>(function)]; }

std::optional<Function> functionNamed(StringRef name) {
  for (auto [index, info] : llvm::enumerate(table))
    if (info.name == name)
      return static_cast<Function>(index);
  return std::nullopt;
}

bool isReduction(Function function) {
  return llvm::is_contained({Function::Add, Function::Mul, Function::Min, Function::Max}, function);
}

Array identityOf(Function reduction, DType dtype) {
  // Conversion saturates, so the infinities give each integer type's ends.
  double lowest = dtype == DType::Bool ? 0 : -INFINITY;
  double value = reduction == Function::Add   ? 0
                 : reduction == Function::Mul ? 1
                 : reduction == Function::Min ? INFINITY
                                              : lowest;
  return Array::ofReals(dtype, {}, {value});
}

} // namespace tenon
