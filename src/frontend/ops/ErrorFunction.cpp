/// The relatives of `erf`.

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Special.h"

#include <numbers>

namespace tenon {
namespace {

using namespace std::numbers;

Tensor erfc(Tensor x) { return map(Function::Erfc, {x}); }

/// The `x` with `erf(x) = y` and `erfc(x) = rest`, where `y` is not negative. Each of the two keeps
/// the digits that the other has lost.
Tensor solveErf(Tensor y, Tensor rest) {
  // Winitzki's approximation has nearly three digits, which each step of Newton's method doubles.
  constexpr int steps = 3;
  Tensor logarithm = minimum(log(rest * (1 + y)), 0);
  Tensor guess = sqrt(maximum(roughSquareOfInverseErf(logarithm), 0));
  auto refine = [&](function_ref<Tensor(Tensor)> change) {
    return fold(steps, guess, [&](Dim, ArrayRef<Tensor> x) -> Tensors {
      return {x[0] + change(x[0]) / (2 * inv_sqrtpi)};
    })[0];
  };
  auto central = [&](Tensor x) { return (y - erf(x)) * exp(square(x)); };
  auto inTail = [&](Tensor x) {
    Tensor scaled = scaledErfc(x);
    return (log(scaled) - square(x) - log(rest)) * scaled;
  };
  Tensor x = either(y < 0.5, [&] { return refine(central); }, [&] { return refine(inTail); });
  return where(equal(rest, 0), infinity, x);
}

} // namespace

Tensor scaledErfc(Tensor x) {
  // From 12 on, twelve terms of the asymptotic series are exact in f64.
  Tensor far = powerSeries(-1 / square(x), 12, [](int k) { return std::tgamma(k + 0.5) / pi; });
  return where(x < 12, exp(square(x)) * erfc(x), far / x);
}

Tensor roughSquareOfInverseErf(Tensor logarithm) {
  constexpr double shape = 0.147;
  Tensor middle = 2 / (pi * shape) + logarithm / 2;
  return sqrt(square(middle) - logarithm / shape) - middle;
}

Tensor inverseErf(Tensor y) {
  Tensor x = solveErf(abs(y), 1 - abs(y));
  return where(y < 0, -x, x);
}

Tensor logNormalCdf(Tensor x) {
  Tensor t = x / sqrt2;
  return either(
      x < -1, [&] { return log(scaledErfc(-t) / 2) - square(t); },
      [&] { return map(Function::Log1p, {-erfc(t) / 2}); });
}

Tensor inverseNormalCdf(Tensor p) {
  Tensor x = sqrt2 * solveErf(abs(2 * p - 1), 2 * minimum(p, 1 - p));
  return where(p < 0.5, -x, x);
}

} // namespace tenon
