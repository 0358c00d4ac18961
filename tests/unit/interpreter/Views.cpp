#include "Arrays.h"
#include "Program.h"
#include "Random.h"
#include "interpreter/arrays/Arrays.h"
#include "interpreter/arrays/Indexing.h"

namespace tenon::test {
namespace {

/// The text of `view` of the matrix 0 1 2, 3 4 5.
std::string viewOfMatrix(function_ref<Tensor(Tensor)> view) {
  return textOf(compute({counting({2, 3})}, [&](auto x) { return view(x[0]); }));
}

TEST(Views, TransposeReordersAxes) {
  EXPECT_EQ(viewOfMatrix([](Tensor x) { return transpose(x, {1, 0}); }), "f32[3, 2] 0 3 1 4 2 5");
}

TEST(Views, SliceStepsInEitherDirection) {
  EXPECT_EQ(viewOfMatrix([](Tensor x) { return slice(x, 1, 0, 2, 2); }), "f32[2, 2] 0 2 3 5");
  EXPECT_EQ(viewOfMatrix([](Tensor x) { return slice(x, 1, x.dim(1) - 1, x.dim(1), -1); }),
            "f32[2, 3] 2 1 0 5 4 3");
}

TEST(Views, PadAddsAndCrops) {
  EXPECT_EQ(viewOfMatrix([](Tensor x) { return pad(x, {1, -1}, {0, 1}, scalar(9, DType::F32)); }),
            "f32[3, 3] 9 9 9 1 2 9 4 5 9");
  EXPECT_EQ(viewOfMatrix([](Tensor x) { return pad(x, {0, -4}, {0, 2}, scalar(9, DType::F32)); }),
            "f32[2, 1] 9 9");
}

TEST(Views, ConcatSkipsEmptyParts) {
  Array joined = compute({counting({2, 1}), counting({2, 0}), counting({2, 2})},
                         [](auto x) { return concat(x, 1); });
  EXPECT_EQ(textOf(joined), "f32[2, 3] 0 0 1 1 2 3");
}

TEST(Views, BroadcastRepeatsSizesThatAreOneAtRunTime) {
  Array repeated = compute({counting({2, 1})}, [](auto x) { return broadcastTo(x[0], {2, 2, 2}); });
  EXPECT_EQ(textOf(repeated), "f32[2, 2, 2] 0 0 1 1 0 0 1 1");
}

TEST(Views, GatherCountsNegativeIndicesFromTheEnd) {
  auto pick = [](const Array &indices) {
    return textOf(
        compute({counting({2, 3}), indices}, [](auto x) { return gather(x[0], x[1], 1); }));
  };
  EXPECT_EQ(pick(integers({1, 2}, {-1, 0})), "f32[2, 1, 2] 2 0 5 3");
  EXPECT_FAILS(Error, pick(integers({1}, {3})), "index 3 is out of range");
  EXPECT_FAILS(Error, pick(integers({1}, {-4})), "index -4 is out of range");
}

TEST(Views, ReshapeSharesItsBytes) {
  Array x = counting({2, 3});
  EXPECT_EQ(compute({x}, [](auto x) { return reshape(x[0], {x[0].count()}); }).data(), x.data());
}

/// Sizes on both sides of a tile, and elements of every width.
Array randomArray(Random &random) {
  Sizes shape(random.between(0, 4));
  for (int64_t &size : shape)
    size = random.oneIn(shape.size()) ? random.pick({15, 16, 17, 35}) : random.between(1, 4);
  Array array = Array::zeros(random.pick({DType::U8, DType::I16, DType::I32, DType::I64}), shape);
  for (int64_t index : llvm::seq(array.count()))
    array.setInteger(index, random.bits());
  return array;
}

/// Whether each element of `result` is the one of `x` at `source(index)`, or 7 outside `x`.
bool readsFrom(const Array &result, const Array &x, function_ref<Sizes(ArrayRef<int64_t>)> source) {
  int64_t next = 0, wrong = 0;
  arrays::forEachIndex(result.shape(), [&](ArrayRef<int64_t> index) {
    int64_t offset = 0;
    bool isInside = true;
    for (auto [position, size] : llvm::zip_equal(source(index), x.shape())) {
      offset = offset * size + position;
      isInside &= position >= 0 && position < size;
    }
    wrong += result.integer(next++) != (isInside ? x.integer(offset) : 7);
  });
  return wrong == 0;
}

TEST(Views, TiledTransposesFollowTheDefinition) {
  for (int64_t seed : seeds(300)) {
    Random random(seed);
    Array x = randomArray(random);
    Sizes permutation;
    for (int64_t axis : llvm::seq(x.rank()))
      permutation.insert(permutation.begin() + random.between(0, axis), axis);
    auto source = [&](ArrayRef<int64_t> index) {
      Sizes position(x.rank());
      for (int64_t axis : llvm::seq(x.rank()))
        position[permutation[axis]] = index[axis];
      return position;
    };
    EXPECT_TRUE(readsFrom(arrays::transpose(x, permutation), x, source)) << "seed " << seed;
  }
}

TEST(Views, StridedSlicesAndPadsFollowTheDefinition) {
  for (int64_t seed : seeds(300)) {
    Random random(seed);
    Array x = randomArray(random);
    Sizes starts, steps, sliced, low, padded;
    for (int64_t size : x.shape()) {
      int64_t step = steps.emplace_back(random.pick({1, 1, 1, -1, 2, -3}));
      int64_t skipped = random.oneIn(2) ? 0 : random.below(size);
      starts.push_back(step > 0 ? skipped : size - 1 - skipped);
      sliced.push_back((size - 1 - skipped) / std::abs(step) + 1);
      low.push_back(random.pick({0, 0, 1, 2, -1, -3}));
      padded.push_back(size + random.pick({0, 0, 3, -1}));
    }
    auto sliceSource = [&](ArrayRef<int64_t> index) {
      Sizes position;
      for (int64_t axis : llvm::seq(x.rank()))
        position.push_back(starts[axis] + index[axis] * steps[axis]);
      return position;
    };
    auto padSource = [&](ArrayRef<int64_t> index) {
      Sizes position;
      for (int64_t axis : llvm::seq(x.rank()))
        position.push_back(index[axis] - low[axis]);
      return position;
    };
    Array seven = Array::ofIntegers(x.dtype(), {}, 7);
    EXPECT_TRUE(readsFrom(arrays::slice(x, starts, steps, sliced), x, sliceSource)) << seed;
    EXPECT_TRUE(readsFrom(arrays::pad(x, seven, low, padded), x, padSource)) << seed;
  }
}

} // namespace
} // namespace tenon::test
