#include "frontend/ops/Random.h"

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

#include <numbers>

namespace tenon {
namespace {

/// The first `count` outputs of the Mersenne Twister MT19937.
Tensor twister(Dim count, Tensor seed) {
  constexpr int64_t stateSize = 624;
  constexpr int64_t middle = 397;
  Tensor words = broadcastTo(seed, count + stateSize);
  words = update(words, Dim(stateSize - 1), {}, [](Tensor state, Index index) -> Write {
    Tensor word = state.at(index);
    return {{index[0] + 1},
            (word ^ shiftRight(word, 30)) * 1812433253 + fromDim(index[0] + 1, DType::U32)};
  });
  words = update(words, count, {}, [](Tensor state, Index index) -> Write {
    Tensor mixed = (state.at(index) & 0x80000000) | (state.at(index[0] + 1) & 0x7fffffff);
    return {{index[0] + stateSize},
            state.at(index[0] + middle) ^ shiftRight(mixed, 1) ^ ((mixed & 1) * 0x9908b0df)};
  });
  Tensor x = slice(words, 0, stateSize, count);
  x = x ^ shiftRight(x, 11);
  x = x ^ (shiftLeft(x, 7) & 0x9d2c5680);
  x = x ^ (shiftLeft(x, 15) & 0xefc60000);
  return x ^ shiftRight(x, 18);
}

using Words = std::pair<Tensor, Tensor>;

/// Threefry-2x32 on scalars, with the 13 rounds that its authors found to pass BigCrush.
Words threefry(Tensor key, Words counter) {
  constexpr int64_t rounds = 13;
  constexpr int64_t rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  Tensors keys{key.at(Dim(0)), key.at(Dim(1))};
  keys.push_back(keys[0] ^ keys[1] ^ 0x1bd11bda);
  Tensor a = counter.first + keys[0];
  Tensor b = counter.second + keys[1];
  for (int64_t done = 1; done <= rounds; ++done) {
    int64_t bits = rotations[(done - 1) % 8];
    a = a + b;
    b = (shiftLeft(b, bits) | shiftRight(b, 32 - bits)) ^ a;
    if (done % 4 == 0) {
      a = a + keys[done / 4 % 3];
      b = b + keys[(done / 4 + 1) % 3] + done / 4;
    }
  }
  return {a, b};
}

Dim checkedCount(ArrayRef<Dim> shape) {
  for (Dim size : shape)
    require(ge(size, 0), "the shape {} has a negative size", shape);
  return product(shape);
}

/// Each element is made of two words of its own, so threads and vector lanes can share the work.
Tensor fromWords(ArrayRef<Dim> shape, Tensor key, function_ref<Tensor(Tensor, Tensor)> element) {
  Tensor positions = iota(checkedCount(shape));
  Tensor low = convert(positions, DType::U32);
  Tensor high = convert(shiftRight(positions, 32), DType::U32);
  auto draw = [&](Index index) {
    return std::apply(element, threefry(key, {low.at(index), high.at(index)}));
  };
  return reshape(generate(positions.shape(), draw), shape);
}

Tensor fractionOf(Tensor high, Tensor low) {
  Tensor fraction = (convert(shiftRight(high, 5), DType::F64) * 0x1p26 +
                     convert(shiftRight(low, 6), DType::F64)) *
                    0x1p-53;
  // An export that demotes f64 may round it up to 1.
  return where(fraction < 1, fraction, 1 - 0x1p-24);
}

} // namespace

Tensor countOfDraws(Tensor draws) { return pick(draws, 0, 2); }

Tensor nextDraws(Tensor draws) {
  return draws + constant(Array::ofIntegers(DType::U32, {3}, {0, 0, 1}));
}

Tensor deriveKey(Tensor key, Tensor first, Tensor second) {
  return generate(Dim(2), [&](Index index) {
    auto [a, b] = threefry(key, {first.at({}), second.at({})});
    return where(holds(eq(index[0], 0)), a, b);
  });
}

Tensor randomBits(ArrayRef<Dim> shape, Tensor key) {
  return fromWords(shape, key, [](Tensor high, Tensor low) {
    return shiftLeft(convert(high, DType::U64), 32) | convert(low, DType::U64);
  });
}

Tensor randomUniform(ArrayRef<Dim> shape, Tensor key) { return fromWords(shape, key, fractionOf); }

Tensor numpyUniform(ArrayRef<Dim> shape, Tensor seed) {
  Dim count = checkedCount(shape);
  Tensor words = twister(2 * count, seed);
  return reshape(fractionOf(slice(words, 0, 0, count, 2), slice(words, 0, 1, count, 2)), shape);
}

// The Box-Muller transform.
Tensor normalFromUniform(Tensor pairs) {
  return sqrt(-2 * log(1 - pick(pairs, 0, 0))) * cos(pick(pairs, 0, 1) * (2 * std::numbers::pi));
}

} // namespace tenon
