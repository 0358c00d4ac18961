// Arithmetic on shapes is done on dims, and leaves no op behind.

#include "Arrays.h"
#include "Program.h"

namespace tenon::test {
namespace {

class Carried : public testing::Test {
protected:
  /// The dims that `body` makes of the tensor `[m, n, 8]`.
  std::string carried(function_ref<Tensor(Tensor shape)> body) const {
    std::string text;
    Program program(inputsOf({{m, n, 8}}), [&](auto x) {
      Tensor result = body(fromDims(x[0].shape()));
      std::optional<Dims> dims = result.carried();
      text = dims ? bracketed(*dims) : "not carried";
      return Tensors{result};
    });
    return text;
  }

  Dim m = Dim::symbol("m"), n = Dim::symbol("n");
};

TEST_F(Carried, ViewsMoveDims) {
  EXPECT_EQ(carried([](Tensor s) { return slice(s, 0, 2, 3, -1); }), "[8, n, m]");
  EXPECT_EQ(carried([](Tensor s) { return gather(s, fromDims({-2, 0}), 0); }), "[n, m]");
  EXPECT_EQ(carried([](Tensor s) { return pad(s, {1}, {-1}, fromDim(1)); }), "[1, m, n]");
  EXPECT_EQ(
      carried([](Tensor s) { return transpose(reshape(concat({s, s * 2}, 0), {2, 3}), {1, 0}); }),
      "[m, 2*m, n, 2*n, 8, 16]");
}

TEST_F(Carried, ProductsAndSumsReduce) {
  EXPECT_EQ(carried([](Tensor s) { return reduce(Function::Mul, s, {0}); }), "[8*m*n]");
  EXPECT_EQ(carried([](Tensor s) { return reduce(Function::Add, s - 1, {0}); }), "[m + n + 5]");
}

TEST_F(Carried, ComparisonsWithWhatNoSizeIsFold) {
  EXPECT_EQ(carried([](Tensor s) { return where(equal(s, -1), 1, s); }), "[m, n, 8]");
}

TEST_F(Carried, DivisionOfSizesIsFloorDivision) {
  EXPECT_EQ(carried([](Tensor s) { return s / 2; }), "[m / 2, n / 2, 4]");
}

TEST_F(Carried, FloatsAreComputedAndBound) {
  Program program(inputsOf({{n}}), [&](auto x) {
    Tensor scaled = convert(convert(fromDim(n), DType::F32) * 0.7, DType::I64);
    Dim size = bind(scaled);
    EXPECT_TRUE(size.isSymbol());
    return Tensors{iota(size)};
  });
  EXPECT_EQ(textOf(program.run({counting({5})})[0]), "i64[3] 0 1 2");
}

TEST_F(Carried, EachFunctionHasTheValueThatItHasOnData) {
  using enum Function;
  for (DType dtype : {DType::I64, DType::I32, DType::I8, DType::U8})
    for (Function function :
         {Add, Sub, Mul, Div, Rem, Min, Max, Equal, Less, LessEqual, And, Xor, ShiftLeft}) {
      Program program({{"a", DType::F32, {m}}, {"data", DType::I64, {3}}}, [&](auto x) {
        auto apply = [&](Tensor values) {
          return map(function, {convert(values, dtype), convert(fromDims({-2, 3, 1}), dtype)});
        };
        return Tensors{apply(fromDims({m - 5, 5 - m, m * 100})), apply(x[1])};
      });
      for (int64_t size : llvm::seq(12)) {
        auto results =
            program.run({counting({size}), integers({3}, {size - 5, 5 - size, size * 100})});
        EXPECT_EQ(textOf(results[0]), textOf(results[1])) << infoOf(function).name.str();
      }
    }
}

TEST_F(Carried, SmallConstantsFold) {
  Program program({}, [](auto) {
    Tensor square = constant(counting({2, 2}));
    Tensor result = reduce(Function::Max, matmul(square, transpose(square, {1, 0})) + 0.5, {1});
    EXPECT_EQ(textOf(result.constant().value()), "f32[2, 1] 3.5 13.5");
    return Tensors{result};
  });
}

TEST_F(Carried, ALargeConstantIsNotCopied) {
  Array weights = counting({256, 256});
  Program program({}, [&](auto) { return Tensors{constant(weights)}; });
  EXPECT_EQ(program.count<WeightOp>(), 1);
  EXPECT_EQ(program.run({})[0].data(), weights.data());
}

} // namespace
} // namespace tenon::test
