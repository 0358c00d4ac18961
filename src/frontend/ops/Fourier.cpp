#include "frontend/ops/Fourier.h"

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

#include <numbers>

namespace tenon {
namespace {

/// Up to this length a product with the transform's matrix is less work than the passes.
constexpr int64_t longestDirect = 64;

Complex swapped(Complex x) { return {x.imaginary, x.real}; }

/// `exp(-2 pi i * steps / period)`. Whole turns are dropped exactly first.
Complex root(Tensor steps, Dim period) {
  Tensor size = fromDim(max(period, 1));
  Tensor turns = convert(map(Function::Rem, {steps, size}), DType::F64) / convert(size, DType::F64);
  Tensor angle = turns * (-2 * std::numbers::pi);
  return {cos(angle), sin(angle)};
}

Complex direct(Complex x) {
  Dim size = x.real.dim(-1);
  Complex matrix = root(unsqueeze(iota(size), 1) * iota(size), size);
  return {matmul(x.real, matrix.real) - matmul(x.imaginary, matrix.imaginary),
          matmul(x.real, matrix.imaginary) + matmul(x.imaginary, matrix.real)};
}

/// Stockham's transform, for a length that is a power of two. Each pass doubles `span`, the length
/// of the transforms that are done.
Complex radixTwo(Complex x) {
  Dim size = x.real.dim(-1);
  Tensor length = fromDim(size);
  Tensor outputs = iota(size);
  Complex roots = root(outputs, size);
  auto pass = [&](ArrayRef<Tensor> state) -> Tensors {
    Tensor span = state[1];
    Tensor sources = (shiftRight(outputs, 1) & ~(span - 1)) | (outputs & (span - 1));
    Tensor turns = (outputs & (span * 2 - 1)) * (length / (span * 2));
    auto take = [](Complex from, Tensor indices) {
      return from.map([&](Tensor part) { return gather(part, indices, -1); });
    };
    Complex even = take({state[2], state[3]}, sources);
    Complex odd = take({state[2], state[3]}, sources + length / 2) * take(roots, turns);
    return {span * 2 < length, span * 2, even.real + odd.real, even.imaginary + odd.imaginary};
  };
  Tensors done = whileLoop({length > 1, fromDim(1), x.real, x.imaginary}, pass);
  return {done[2], done[3]};
}

Tensor powerOfTwoFrom(Dim least) {
  Tensor powers = shiftLeft(1, iota(63));
  return reshape(
      reduce(Function::Min, where(powers >= fromDim(least), powers, exactInteger(INT64_MAX)), 0),
      {});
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
  Dim padded = bindSize(powerOfTwoFrom(2 * size - 1));
  require(ge(padded, size), "a transform of {} is too long", size);
  Complex chirp = root(squareModulo(iota(size), 2 * size), 2 * size);
  Tensor distances = minimum(iota(padded), fromDim(padded) - iota(padded));
  Complex filter = root(-squareModulo(distances, 2 * size), 2 * size).map([&](Tensor part) {
    return where(distances < fromDim(size), part, 0) / fromDim(padded, DType::F64);
  });
  Complex signal =
      (x * chirp).map([&](Tensor part) { return padAxis(part, -1, 0, padded - size); });
  Complex convolved = swapped(radixTwo(swapped(radixTwo(signal) * radixTwo(filter))));
  return convolved.map([&](Tensor part) { return slice(part, -1, 0, size); }) * chirp;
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
  Tensor size = fromDim(shape.back());
  auto parts = [](Complex y) { return Tensors{y.real, y.imaginary}; };
  Tensors result = proves(le(shape.back(), longestDirect))
                       ? parts(direct(x))
                       : ifElse(
                             equal(size & (size - 1), 0), [&] { return parts(radixTwo(x)); },
                             [&] { return parts(chirpTransform(x)); });
  return {reshape(result[0], shape), reshape(result[1], shape)};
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
