// The shapes that the builder infers, and the checks that it leaves for run time.

#include "Arrays.h"
#include "Program.h"

namespace tenon::test {
namespace {

class Shapes : public testing::Test {
protected:
  /// The shape of `body` over f32 inputs, and how many checks it needs, as `[n, 4] with 1`.
  static std::string inferred(ArrayRef<Dims> shapes, function_ref<Tensor(ArrayRef<Tensor>)> body) {
    std::string shape;
    Program program(inputsOf(shapes), [&](auto x) {
      Tensor result = body(x);
      shape = bracketed(result.shape());
      return Tensors{result};
    });
    return tenon::format("{0} with {1}", shape, program.count<RequireOp>());
  }
  static Tensor sum(ArrayRef<Tensor> x) { return x[0] + x[1]; }

  Dim m = Dim::symbol("m"), n = Dim::symbol("n"), k = Dim::symbol("k");
};

TEST_F(Shapes, BroadcastOfEqualSizesOrOfOneIsFree) {
  EXPECT_EQ(inferred({{m, n}, {n}}, sum), "[m, n] with 0");
  EXPECT_EQ(inferred({{m, 1}, {1, n}}, sum), "[m, n] with 0");
}

TEST_F(Shapes, BroadcastGivesTheSizeThatCannotBeOne) {
  EXPECT_EQ(inferred({{n}, {4}}, sum), "[4] with 1");
  EXPECT_EQ(inferred({{0}, {n}}, sum), "[0] with 1");
}

TEST_F(Shapes, BroadcastEquatesSizesThatCannotBeOne) {
  inferred({{m}, {n}}, [&](auto x) {
    Tensor result = concat({x[0], x[0]}, 0) + concat({x[1], x[1]}, 0);
    EXPECT_TRUE(proves(eq(m, n)));
    return result;
  });
}

TEST_F(Shapes, BroadcastOfUnknownSizesIsDecidedAtRunTime) {
  EXPECT_EQ(inferred({{m}, {n}}, sum), "[broadcast(m, n)] with 1");
  Program program(inputsOf({{m}, {n}}), [](auto x) { return Tensors{sum(x)}; });
  EXPECT_EQ(textOf(program.run({counting({2}), counting({2})})[0]), "f32[2] 0 2");
  EXPECT_EQ(textOf(program.run({floats({1}, {5}), counting({2})})[0]), "f32[2] 5 6");
  EXPECT_EQ(textOf(program.run({counting({1}), counting({0})})[0]), "f32[0]");
  EXPECT_FAILS(Error, program.run({counting({2}), counting({3})}), "[3]");
}

TEST_F(Shapes, ThirtyLayersNeedTheChecksOfOne) {
  auto layers = [](ArrayRef<Tensor> x) {
    Tensor result = x[0];
    for (int layer = 0; layer < 30; ++layer)
      result = (result + x[1]) * x[2] - x[0];
    return result;
  };
  EXPECT_EQ(inferred({{m}, {n}, {k}}, layers), "[broadcast(k, m, n)] with 2");
}

TEST_F(Shapes, MatmulEquatesItsDepthsAndBroadcastsItsBatch) {
  auto product = [](ArrayRef<Tensor> x) { return matmul(x[0], x[1]); };
  EXPECT_EQ(inferred({{2, 1, m, k}, {3, k, n}}, product), "[2, 3, m, n] with 0");
  EXPECT_EQ(inferred({{m, k}, {8, k}}, product), "[m, 8] with 1");
}

TEST_F(Shapes, ConcatAddsOneAxisAndEquatesTheRest) {
  EXPECT_EQ(inferred({{m, k}, {n, 4}}, [](auto x) { return concat(x, 0); }), "[m + n, 4] with 1");
}

TEST_F(Shapes, ReshapeChecksOnlyWhatItCannotProve) {
  EXPECT_EQ(inferred({{m, n, 6}}, [&](auto x) { return reshape(x[0], {m * n * 2, 3}); }),
            "[2*m*n, 3] with 0");
  EXPECT_EQ(inferred({{n}}, [&](auto x) { return reshape(x[0], {floorDiv(n, 4), 4}); }),
            "[n / 4, 4] with 1");
}

TEST_F(Shapes, AConvolutionCountsItsWindows) {
  auto halve = [](ArrayRef<Tensor> x) { return convolution(x[0], x[1], {{2}, {1}, {1}, {1}}, 1); };
  EXPECT_THAT(inferred({{m, n, 3}, {3, 3, 8}}, halve), testing::StartsWith("[m, (n + 1) / 2, 8]"));
}

TEST_F(Shapes, MistakesThatAreCertainAreCompileErrors) {
  EXPECT_FAILS(Error, inferred({{2}, {3}}, sum), "[3]");
  EXPECT_FAILS(Error, inferred({{m, 2}, {3, n}}, [](auto x) { return matmul(x[0], x[1]); }),
               "[m, 2]");
  EXPECT_FAILS(Error, inferred({{6}}, [](auto x) { return reshape(x[0], {4}); }), "[6]");
  EXPECT_FAILS(Error, inferred({{n}}, [](auto x) { return concat(x, 1); }), "axis");
  EXPECT_THROW(inferred({{n, 2}}, [](auto x) { return squeeze(x[0], {1}); }), Error);
  EXPECT_THROW(inferred({{m, n}}, [](auto x) { return transpose(x[0], {0, 0}); }), Error);
  EXPECT_THROW(inferred({{m, n}, {n}}, [](auto x) { return concat(x, 0); }), Error);
}

TEST_F(Shapes, DTypesAreNeverPromoted) {
  EXPECT_FAILS(Error, inferred({{n}}, [&](auto x) { return x[0] + iota(n); }), "i64");
  EXPECT_FAILS(Error, inferred({{n}}, [&](auto x) { return exp(iota(n)); }), "i64");
}

TEST_F(Shapes, ARequirementBecomesAFact) {
  auto bounded = [&](ArrayRef<Tensor> x) {
    require(le(n, 512), "too long");
    require(le(n, 1024), "far too long");
    EXPECT_FAILS(Error, require(gt(n, 512), "{} is too short", n), "n is too short");
    return slice(x[0], 0, 0, min(n, 512));
  };
  EXPECT_EQ(inferred({{n}}, bounded), "[n] with 1");
}

TEST_F(Shapes, AnEqualityIsStillCheckedOnceItIsAFact) {
  Program program(inputsOf({{m}, {n}}), [&](auto x) {
    require(eq(m, n), "{} differs from {}", m, n);
    return Tensors{sum(x)};
  });
  EXPECT_EQ(program.count<BroadcastOp>(), 0);
  EXPECT_FAILS(Error, program.run({counting({1}), counting({2})}), "1 differs from 2");
}

} // namespace
} // namespace tenon::test
