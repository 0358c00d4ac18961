/// The polynomials are fitted here, to the C library's functions in long double.

#include "exporters/ErrorFunction.h"

#include <cmath>
#include <numbers>

namespace tenon::exporters {
namespace {

using Real = long double;

/// Chebyshev's interpolant of `function` from `low` to `high`, with as many terms as the dtype of
/// `x` can tell apart.
Tensor fitted(Tensor x, Real low, Real high, function_ref<Real(Real)> function) {
  constexpr int nodes = 48;
  Real negligible = x.dtype() == DType::F64 ? 0x1p-54 : 0x1p-25;
  Real middle = (low + high) / 2, radius = (high - low) / 2;
  // The coefficients of the powers, in the sum and in the last two Chebyshev polynomials.
  std::array<Real, nodes + 1> sum{}, present{1}, previous{0, 1};
  int degree = 0;
  for (int order : llvm::seq(nodes)) {
    Real weight = 0;
    for (int node : llvm::seq(nodes)) {
      Real angle = std::numbers::pi_v<Real> * (node + 0.5L) / nodes;
      weight += function(middle + radius * std::cos(angle)) * std::cos(order * angle);
    }
    weight *= (order == 0 ? 1.0L : 2.0L) / nodes;
    bool counts = std::abs(weight) > negligible;
    degree = counts ? order : degree;
    for (int power : llvm::seq(nodes)) {
      sum[power] += counts ? weight * present[power] : 0;
      previous[power] = (power > 0 ? 2 * present[power - 1] : 0) - previous[power];
    }
    std::swap(present, previous);
  }
  Tensor offset = x * (1 / radius) - middle / radius;
  Tensor result = scalar(static_cast<double>(sum[degree]), x.dtype());
  while (degree-- > 0)
    result = result * offset + sum[degree];
  return result;
}

/// `erfc(x)` from `low` on. Beyond `high`, only its order of magnitude is right.
Tensor tail(Tensor x, Real low, Real high) {
  Tensor scale = 2 / (minimum(x, high) + 2);
  return exp(-(x * x)) * scale * fitted(scale, 2 / (high + 2), 2 / (low + 2), [](Real at) {
           Real size = 2 / at - 2;
           return std::erfc(size) * std::exp(size * size) / at;
         });
}

} // namespace

Tensor errorFunction(Tensor x) {
  // From here on, the result rounds to 1.
  Real limit = x.dtype() == DType::F64 ? 6 : 4;
  Tensor near = x * fitted(x * x, 0, 1, [](Real square) {
                  return std::erf(std::sqrt(square)) / std::sqrt(square);
                });
  Tensor far = 1 - tail(abs(x), 1, limit);
  return where(abs(x) < 1, near, where(x < 0, -far, far));
}

Tensor errorComplement(Tensor x) {
  // From here on, the result rounds to 0.
  Tensor rest = tail(abs(x), 0, x.dtype() == DType::F64 ? 27.3 : 10.1);
  return where(x < 0, 2 - rest, rest);
}

} // namespace tenon::exporters
