#pragma once

namespace tenon::runtime {

/// The C library's functions, in the order of the `TENON_MATH_` constants.
extern double (*const unaryMathTable[])(double);
extern double (*const binaryMathTable[])(double, double);

} // namespace tenon::runtime
