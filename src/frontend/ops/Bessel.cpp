/// Bessel and Airy functions: a power series near 0, and an asymptotic one beyond. The formulas are
/// those of chapters 9 and 10 of NIST's Digital Library of Mathematical Functions.

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Special.h"

#include <numbers>

namespace tenon {
namespace {

using std::numbers::pi;

/// From here on, an oscillating function's power series loses more to cancellation than its
/// asymptotic series can reach, which is at its term `2 x`.
constexpr int oscillatingLimit = 13;
/// The series of `I` does not cancel, so it serves until the asymptotic one is exact in f64.
constexpr int growingLimit = 18;

double factorial(int n) { return std::tgamma(n + 1); }

double digammaAfter(int n) {
  return n == 0 ? -std::numbers::egamma : digammaAfter(n - 1) + 1.0 / n;
}

/// `J(x)` for a `sign` of -1 and `I(x)` for 1. With `hasDigamma`, the series in `Y` and `K`.
Tensor ascendingSeries(int order, Tensor x, double sign, int count, bool hasDigamma = false) {
  Tensor sum = powerSeries(square(x) * (sign / 4), count, [&](int k) {
    return (hasDigamma ? digammaAfter(k) + digammaAfter(k + order) : 1) /
           (factorial(k) * factorial(k + order));
  });
  return order == 0 ? sum : sum * x / 2;
}

/// The coefficient of `x^-k` in Hankel's expansions.
double hankel(double order, int k) {
  return k == 0 ? 1 : hankel(order, k - 1) * (4 * order * order - std::pow(2 * k - 1, 2)) / (8 * k);
}

struct Wave {
  Tensor first;
  Tensor second;
};

/// `J` and `Y` for large `x`, without their factor `sqrt(2 / (pi x))`.
Wave hankelWave(double order, Tensor x, double phase) {
  auto half = [&](int parity) {
    return powerSeries(-1 / square(x), oscillatingLimit,
                       [&](int k) { return hankel(order, 2 * k + parity); });
  };
  Tensor p = half(0);
  Tensor q = half(1) / x;
  // Subtracting the phase from a large `x` would round it.
  Tensor cosine = cos(x) * std::cos(phase) + sin(x) * std::sin(phase);
  Tensor sine = sin(x) * std::cos(phase) - cos(x) * std::sin(phase);
  return {p * cosine - q * sine, p * sine + q * cosine};
}

Wave farBessel(int order, Tensor x) {
  Wave wave = hankelWave(order, x, (2 * order + 1) * pi / 4);
  Tensor size = sqrt(2 / pi / x);
  return {wave.first * size, wave.second * size};
}

Tensor nearJ(int order, Tensor x, bool hasDigamma = false) {
  return ascendingSeries(order, x, -1, 32, hasDigamma);
}

Tensor withParity(int order, Tensor x, Tensor ofMagnitude) {
  return order == 0 ? ofMagnitude : where(x < 0, -ofMagnitude, ofMagnitude);
}

/// The trapezoidal rule on `exp(-u^2) u^2n (1 + u^2 / 2x)^(n - 1/2)`. For `x` of at least 2 it is
/// exact in f64 with this step, since the integrand is analytic within 2 of the real line.
Tensor farScaledK(int order, Tensor x) {
  constexpr double step = 0.3;
  constexpr int nodes = 22;
  Tensor inverse = 0.5 / x;
  Tensor sum = scalar(order == 0 ? 0.5 : 0, DType::F64);
  for (int node : llvm::seq(1, nodes)) {
    double u2 = std::pow(node * step, 2);
    Tensor root = sqrt(1 + u2 * inverse);
    sum = sum + (order == 0 ? std::exp(-u2) / root : 2 * u2 * std::exp(-u2) * root);
  }
  return sum * sqrt(inverse) * (2 * step);
}

} // namespace

Tensor besselJ(int order, Tensor x) {
  return either(
      abs(x) < oscillatingLimit, [&] { return nearJ(order, x); },
      [&] { return withParity(order, x, farBessel(order, abs(x)).first); });
}

Tensor besselY(int order, Tensor x) {
  auto near = [&] {
    Tensor sum = 2 * log(x / 2) * nearJ(order, x) - nearJ(order, x, /*hasDigamma=*/true);
    return where(equal(x, 0), -infinity, (order == 0 ? sum : sum - 2 / x) / pi);
  };
  return either(x < oscillatingLimit, near, [&] { return farBessel(order, x).second; });
}

Tensor scaledBesselI(int order, Tensor x) {
  auto far = [&] {
    Tensor sum = powerSeries(-1 / abs(x), 28, [&](int k) { return hankel(order, k); });
    return withParity(order, x, sum / sqrt(2 * pi * abs(x)));
  };
  return either(
      abs(x) < growingLimit, [&] { return ascendingSeries(order, x, 1, 36) * exp(-abs(x)); }, far);
}

Tensor scaledBesselK(int order, Tensor x) {
  auto near = [&] {
    Tensor sum = ascendingSeries(order, x, 1, 13, /*hasDigamma=*/true) / 2 -
                 log(x / 2) * ascendingSeries(order, x, 1, 13);
    return where(equal(x, 0), infinity, (order == 0 ? sum : 1 / x - sum) * exp(x));
  };
  return either(x < 2, near, [&] { return farScaledK(order, x); });
}

Tensor airyAi(Tensor x) {
  auto near = [&] {
    auto part = [&](double third) {
      return powerSeries(x * square(x) / 9, 32, [&](int k) {
        return std::pow(3, -third) / (factorial(k) * std::tgamma(k + third));
      });
    };
    return part(2.0 / 3) - x * part(4.0 / 3);
  };
  auto far = [&] {
    Tensor argument = abs(x) * sqrt(abs(x)) * (2.0 / 3);
    Tensor decay = powerSeries(1 / argument, 18, [](int k) { return hankel(1.0 / 3, k); });
    Tensor wave = hankelWave(1.0 / 3, argument, pi / 4).first;
    return where(x > 0, decay * exp(-argument) / 2, wave) / sqrt(pi * sqrt(abs(x)));
  };
  // At these ends the two series are equally accurate.
  return where(abs(x) < infinity, either((x > -7.25) & (x < 5.75), near, far), notANumber);
}

} // namespace tenon
