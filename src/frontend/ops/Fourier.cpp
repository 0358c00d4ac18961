#include "frontend/ops/Fourier.h"

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

#include <bit>
#include <numbers>

namespace tenon {
namespace {

/// A pass takes this many products for each element, and fills this many lanes in the next pass.
constexpr int64_t usualRadix = 16;
/// Up to this radix, one pass is less work than two.
constexpr int64_t largestCompositeRadix = 32;
/// Up to this radix, one pass is less work than Bluestein's transform.
constexpr int64_t largestRadix = 128;

Complex swapped(Complex x) { return {x.imaginary, x.real}; }

/// `exp(-2 pi i * steps / period)`. Whole turns are dropped exactly first.
Complex root(Tensor steps, Dim period) {
  Tensor size = fromDim(max(period, 1));
  Tensor turns = convert(map(Function::Rem, {steps, size}), DType::F64) / convert(size, DType::F64);
  Tensor angle = turns * (-2 * std::numbers::pi);
  return {cos(angle), sin(angle)};
}

/// One pass of Stockham's transform on the rows of `x`, which hold transforms of the length `span`.
/// It combines `radix` of those into one, by a product with the matrix of that short transform.
Complex combine(Complex x, Dim span, Dim radix) {
  Dims shape = x.real.shape();
  Dim rest = floorDiv(shape[1], max(span * radix, 1));
  bool isReal = span == Dim(1) && x.imaginary.uniformValue() == 0;
  x = x.map([&](Tensor part) { return reshape(part, {shape[0], radix, rest, span}); });
  if (span != Dim(1))
    x = x * root(alignAt(iota(radix), 0, 3) * iota(span), span * radix);
  Complex matrix = root(unsqueeze(iota(radix), 1) * iota(radix), radix);
  auto product = [&](Tensor ofReal, Tensor ofImaginary) {
    Tensor combined = generate({shape[0], rest, radix, span}, [&](Index index) {
      return foldOver(Function::Add, radix, scalar(0, DType::F64), [&](Index k) {
        auto term = [&](Tensor part, Tensor factors) {
          return part.at({index[0], k[0], index[1], index[3]}) * factors.at({k[0], index[2]});
        };
        Tensor first = term(x.real, ofReal);
        return isReal ? first : first + term(x.imaginary, ofImaginary);
      });
    });
    return reshape(combined, shape);
  };
  return {product(matrix.real, -matrix.imaginary), product(matrix.imaginary, matrix.real)};
}

/// The radix of each pass, or nothing if `length` has too large a prime factor.
std::optional<Sizes> radicesOf(int64_t length) {
  Sizes radices;
  for (; length > 1; length /= radices.back()) {
    int64_t radix = length > largestCompositeRadix && length % usualRadix == 0
                        ? usualRadix
                        : largestCompositeRadix;
    while (length % radix != 0)
      --radix;
    for (int64_t prime = largestCompositeRadix; radix == 1 && prime <= largestRadix; ++prime)
      radix = length % prime == 0 ? prime : 1;
    if (radix == 1)
      return std::nullopt;
    radices.push_back(radix);
  }
  return radices;
}

Complex mixedRadix(Complex x, ArrayRef<int64_t> radices) {
  int64_t span = 1;
  for (int64_t radix : radices)
    x = combine(x, std::exchange(span, span * radix), radix);
  return x;
}

/// For a length that is a power of two.
Complex powerOfTwoTransform(Complex x) {
  Dim size = x.real.dim(-1);
  if (std::optional<Sizes> radices = size.constant() ? radicesOf(size.offset()) : std::nullopt)
    return mixedRadix(x, *radices);
  Tensor length = fromDim(size);
  auto pass = [&](ArrayRef<Tensor> state) -> Tensors {
    Tensor radix = minimum(length / state[1], usualRadix);
    Complex next = combine({state[2], state[3]}, bindSize(state[1]), bindSize(radix));
    return {state[1] * radix < length, state[1] * radix, next.real, next.imaginary};
  };
  // The first pass is apart, since its lanes run along another axis.
  x = combine(x, 1, min(size, usualRadix));
  Tensors done = whileLoop({length > usualRadix, fromDim(usualRadix), x.real, x.imaginary}, pass);
  return {done[2], done[3]};
}

Dim powerOfTwoFrom(Dim least) {
  if (least.constant())
    return std::bit_ceil(static_cast<uint64_t>(least.offset()));
  // In a scalar body, since whole tensors would carry it as an expression of 63 choices.
  return bindSize(generate({}, [&](Index) {
    return fold(63, fromDim(1), [&](Dim, ArrayRef<Tensor> power) -> Tensors {
      return {where(power[0] < fromDim(least), power[0] * 2, power[0])};
    })[0];
  }));
}

/// `x * x % modulus`, four bits of a factor at a time. So it is right in an export that demotes i64
/// too, for a modulus of up to 2^27.
Tensor squareModulo(Tensor x, Dim modulus) {
  x = convert(x, DType::U64);
  Tensor divisor = fromDim(max(modulus, 1), DType::U64);
  Tensor rest = map(Function::Rem, {x * shiftRight(x, 24), divisor});
  for (int64_t shift = 20; shift >= 0; shift -= 4)
    rest = map(Function::Rem, {rest * 16 + x * (shiftRight(x, shift) & 15), divisor});
  return convert(rest, DType::I64);
}

/// Bluestein's transform, for any length: a convolution with a chirp, at a power of two.
Complex chirpTransform(Complex x) {
  Dim size = x.real.dim(-1);
  Dim padded = powerOfTwoFrom(2 * size - 1);
  require(ge(padded, size), "a transform of {} is too long", size);
  Complex chirp = root(squareModulo(iota(size), 2 * size), 2 * size);
  Tensor distances = minimum(iota(padded), fromDim(padded) - iota(padded));
  Complex filter = root(-squareModulo(distances, 2 * size), 2 * size).map([&](Tensor part) {
    return where(distances < fromDim(size), part, 0) / fromDim(padded, DType::F64);
  });
  Complex signal =
      (x * chirp).map([&](Tensor part) { return padAxis(part, -1, 0, padded - size); });
  Complex spectrum =
      powerOfTwoTransform(signal) *
      powerOfTwoTransform(filter.map([](Tensor part) { return unsqueeze(part, 0); }));
  Complex convolved = swapped(powerOfTwoTransform(swapped(spectrum)));
  return convolved.map([&](Tensor part) { return slice(part, -1, 0, size); }) * chirp;
}

Complex transformRows(Complex x) {
  Dim length = x.real.dim(1);
  if (std::optional<Sizes> radices = length.constant() ? radicesOf(length.offset()) : std::nullopt)
    return mixedRadix(x, *radices);
  if (proves(le(length, largestRadix)))
    return combine(x, 1, length);
  Tensor size = fromDim(length);
  auto parts = [](Complex y) { return Tensors{y.real, y.imaginary}; };
  Tensors result = ifElse(
      equal(size & (size - 1), 0), [&] { return parts(powerOfTwoTransform(x)); },
      [&] { return parts(chirpTransform(x)); });
  return {result[0], result[1]};
}

} // namespace

Complex operator*(Complex a, Complex b) {
  return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

Complex withLength(Complex x, Dim length) {
  return x.map([&](Tensor part) { return padAxis(part, -1, 0, length - part.dim(-1)); });
}

Complex mirrored(Complex half, Dim length) {
  half = withLength(half, floorDiv(length, 2) + 1);
  Tensor bins = iota(length);
  Tensor sources = minimum(bins, fromDim(length) - bins);
  Complex whole = half.map([&](Tensor part) { return gather(part, sources, -1); });
  return {whole.real, where(sources < bins, -whole.imaginary, whole.imaginary)};
}

Complex fourier(Complex x) {
  Dims shape = x.real.shape();
  x = x.map([](Tensor part) { return mergeAxes(part, 0, part.rank() - 1); });
  return transformRows(x).map([&](Tensor part) { return reshape(part, shape); });
}

Complex inverseFourier(Complex x) {
  return swapped(fourier(swapped(x))).map([](Tensor part) {
    return part / fromDim(part.dim(-1), DType::F64);
  });
}

Tensor cosineWindow(Dim size, bool isPeriodic, double a0, double a1, double a2) {
  Tensor period = fromDim(isPeriodic ? size : size - 1, DType::F64);
  Tensor angle = convert(iota(size), DType::F64) * (2 * std::numbers::pi) / period;
  return a0 - a1 * cos(angle) + a2 * cos(2 * angle);
}

} // namespace tenon
