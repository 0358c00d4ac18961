/// The relatives of the gamma function.

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Special.h"

#include <numbers>

namespace tenon {
namespace {

using std::numbers::pi;

/// The Bernoulli numbers B2, B4 and so on.
constexpr std::array bernoulli{1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                               5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
/// After this many terms, the Euler-Maclaurin formula with those numbers is exact in f64.
constexpr int directTerms = 10;

/// From this `a` on, the first term of Temme's expansion gives 11 digits.
constexpr double largeShape = 1e5;

Tensor raised(Operand base, Operand exponent) { return map(Function::Pow, {base, exponent}); }

/// The sum of `term(x + k)` over the direct terms.
Tensor directSum(Tensor x, function_ref<Tensor(Tensor)> term) {
  return fold(directTerms, scalar(0, DType::F64), [&](Dim k, ArrayRef<Tensor> sum) -> Tensors {
    return {sum[0] + term(x + fromDim(k, DType::F64))};
  })[0];
}

Tensor zetaOfPositive(Tensor s, Tensor q) {
  Tensor a = q + directTerms;
  Tensor tail = a / (s - 1) + 0.5;
  Tensor factor = s / (a * 2);
  for (auto [j, number] : llvm::enumerate(bernoulli)) {
    tail = tail + factor * number;
    factor =
        factor * (s + (2 * j + 1)) * (s + (2 * j + 2)) / (square(a) * ((2 * j + 3) * (2 * j + 4)));
  }
  Tensor first = raised(a, -s);
  return directSum(q, [&](Tensor base) { return raised(base, -s); }) +
         where(equal(first, 0), 0, first * tail);
}

/// `P` and `1 - P`, of which the smaller is accurate. Either has a continued fraction, which is
/// evaluated from its far end.
Tensor gammaByFraction(Tensor a, Tensor x, bool isUpper) {
  Tensor isSeries = x < a + 1;
  // Both converge slowest near `x = a`, where the terms fall like `exp(-k^2 / 2a)`.
  Dim count = bind(convert(90 + 9 * sqrt(a), DType::I64));
  Tensor rest = fold(count, scalar(0, DType::F64), [&](Dim step, ArrayRef<Tensor> t) -> Tensors {
    Tensor k = fromDim(count - step, DType::F64);
    return {where(isSeries, x * (1 + t[0]), k * (k - a)) /
            where(isSeries, a + k, x + 2 * k + 1 - a - t[0])};
  })[0];
  Tensor part = exp(a * log(x) - x - map(Function::Lgamma, {a})) *
                where(isSeries, (1 + rest) / a, 1 / (x + 1 - a - rest));
  return where(isUpper ? ~isSeries : isSeries, part, 1 - part);
}

Tensor gammaByTemme(Tensor a, Tensor x, bool isUpper) {
  Tensor excess = (x - a) / a;
  Tensor isNear = abs(excess) < 1e-3;
  // `excess - log1p(excess)` cancels near 0.
  Tensor half =
      where(isNear, square(excess) * powerSeries(-excess, 5, [](int k) { return 1.0 / (k + 2); }),
            excess - map(Function::Log1p, {excess}));
  Tensor eta = sign(excess) * sqrt(2 * half);
  Tensor correction = where(isNear, eta / 12 - 1.0 / 3, 1 / excess - 1 / eta);
  double side = isUpper ? 1 : -1;
  return map(Function::Erfc, {side * eta * sqrt(a / 2)}) / 2 +
         side * correction * exp(-a * half) / sqrt(2 * pi * a);
}

} // namespace

Tensor digamma(Tensor x) {
  Tensor positive = where(x < 0, 1 - x, x);
  Tensor far = positive + directTerms;
  Tensor series = powerSeries(1 / square(far), bernoulli.size(),
                              [](int k) { return bernoulli.at(k) / (2 * k + 2); });
  Tensor value = log(far) - 0.5 / far - series / square(far) -
                 directSum(positive, [](Tensor each) { return 1 / each; });
  auto reflected = [&] {
    Tensor fraction = x - round(x);
    return where(equal(fraction, 0), notANumber, value - pi / map(Function::Tan, {pi * fraction}));
  };
  return where(equal(x, 0), -1 / x, either(x < 0, reflected, [&] { return value; }));
}

Tensor zeta(Tensor s, Tensor q) {
  // The terms with a negative base are those from `1 - fraction` to `-q`, mirrored.
  auto ofNegative = [&] {
    Tensor fraction = q - floor(q);
    Tensor mirrored = zetaOfPositive(s, 1 - fraction) - zetaOfPositive(s, 1 - q);
    return where(equal(fraction, 0), infinity,
                 zetaOfPositive(s, fraction) + raised(-1, s) * mirrored);
  };
  Tensor value = either(q <= 0, ofNegative, [&] { return zetaOfPositive(s, q); });
  return where(equal(s, 1), infinity, where(s < 1, notANumber, value));
}

Tensor incompleteGamma(Tensor a, Tensor x, bool isUpper) {
  Tensor isZero = equal(x, 0) | equal(a, infinity);
  Tensor isOne = equal(a, 0) | equal(x, infinity);
  Tensor value = either((a > 0) & (a < largeShape), [&] { return gammaByFraction(a, x, isUpper); },
                        [&] { return gammaByTemme(a, x, isUpper); });
  value = where(isZero | isOne, convert(isUpper ? isZero : isOne, DType::F64), value);
  Tensor isUndefined = (a < 0) | (x < 0) | (isZero & isOne) | (equal(a, 0) & isNaN(x));
  return where(isUndefined, notANumber, value);
}

} // namespace tenon
