#include "MathTables.h"

#include "tenon/abi.h"

#include <iterator>
#include <math.h>

namespace tenon::runtime {

/// Plain `lgamma` writes a global.
static double reentrantLgamma(double x) {
  int sign;
  return lgamma_r(x, &sign);
}

double (*const unaryMathTable[])(double) = {
    exp,  expm1, log,  log1p, sin,   cos,   tan, asin, acos,           atan,
    sinh, cosh,  tanh, asinh, acosh, atanh, erf, erfc, reentrantLgamma};
static_assert(std::size(unaryMathTable) == TENON_MATH_LGAMMA + 1);

double (*const binaryMathTable[])(double, double) = {pow, fmod, atan2};
static_assert(std::size(binaryMathTable) == TENON_MATH_ATAN2 + 1);

} // namespace tenon::runtime
