// Programs that random graphs seldom reach, or that once went wrong.

#include "Arrays.h"
#include "Compiled.h"

namespace tenon::test {
namespace {

class Examples : public testing::Test {
protected:
  /// The inputs hold small integers, so that every sum is exact.
  static void expectAgreement(const Program &program, ArrayRef<std::vector<Array>> runs) {
    for (const std::string &target : runnableTargets()) {
      Compiled compiled(program, target);
      for (const std::vector<Array> &inputs : runs)
        for (auto [got, wanted] : llvm::zip_equal(compiled.run(inputs), program.run(inputs)))
          EXPECT_EQ(firstDifference(got, wanted, [](double) { return 0; }), "") << target;
    }
  }

  Dim m = Dim::symbol("m"), n = Dim::symbol("n");
};

TEST_F(Examples, AConvolutionPadsWithAZeroThatOtherOpsUseToo) {
  Program program(inputsOf({{1, n, 16}}), [](auto x) {
    Tensor weights = constant(counting({3, 16, 5}));
    return Tensors{convolution(maximum(x[0], 0), weights, {{1}, {1}, {1}, {1}}, 1)};
  });
  expectAgreement(program, {{counting({1, 4, 16})}});
}

TEST_F(Examples, ALoopOfNoStepsReadsNothing) {
  Program program(inputsOf({{n}, {m}}), [&](auto x) {
    Tensor reversed = slice(x[0], 0, n - 1, n, -1);
    return Tensors{generate({m}, [&](Index i) {
      return foldOver(Function::Add, {n}, x[1].at(i), [&](Index) { return reversed.at({0}); });
    })};
  });
  expectAgreement(program, {{counting({0}), counting({20})}, {counting({3}), counting({20})}});
}

TEST_F(Examples, ArithmeticOnPositionsWraps) {
  Program program(inputsOf({{n, 96}}), [&](auto x) {
    Tensor huge = fromDim(8420313911164688682), positions = iota(n);
    Tensor narrow = convert(positions, DType::I32) * 1664525 * 1664525;
    return Tensors{positions * huge < 0, fromDim(n) * huge < 0, narrow / 7,
                   map(Function::Pow, {positions * 40000, 4}) < 0,
                   gather(x[0], map(Function::Rem, {broadcastTo(huge, {2}), fromDim(n)}), 0)};
  });
  expectAgreement(program, {{counting({2, 96})}, {counting({21, 96})}});
}

TEST_F(Examples, AHashOfASizeWrapsIn32Bits) {
  Program program(inputsOf({{n}}), [&](auto) {
    Tensor narrow = convert(fromDim(n), DType::I32);
    return Tensors{narrow * 190253847, narrow + INT32_MAX,
                   convert(fromDim(n) * 190253847, DType::I32)};
  });
  std::vector<Array> outputs = Compiled(program, runnableTargets().back()).run({counting({70})});
  EXPECT_EQ(outputs[0].integer(0), static_cast<int32_t>(70U * 190253847U));
  EXPECT_EQ(outputs[1].integer(0), INT32_MIN + 69);
  EXPECT_EQ(outputs[2].integer(0), static_cast<int32_t>(70U * 190253847U));
}

TEST_F(Examples, ALoopUpdatesOneValueAndSwapsTwo) {
  Program program(inputsOf({{n}, {n}}), [&](auto x) {
    auto body = [&](ArrayRef<Tensor> now) {
      Dim round = bind(now[1]);
      Tensor written = update(now[2], {1}, {0}, [&](Tensor current, Index) {
        Dim place = checkedIndex(fromDim(round), n);
        return Write{{place}, current.at({place}) + now[3].at({place})};
      });
      return Tensors{now[1] + 1 < fromDim(n), now[1] + 1, written, now[4], now[3] + now[2]};
    };
    return whileLoop({holds({gt(n, 0)}), fromDim(0), x[0], x[1], x[0]}, body);
  });
  std::vector<std::vector<Array>> runs;
  for (int64_t size : {0, 1, 2, 5, 18})
    runs.push_back({counting({size}), counting({size})});
  expectAgreement(program, runs);
}

TEST_F(Examples, AnUpdateLeavesWhatOthersStillRead) {
  Program program(inputsOf({{n}}), [&](auto x) {
    Tensor target = x[0] + 1;
    Tensor reversed = update(target, {n}, {0}, [&](Tensor, Index i) {
      return Write{{i[0]}, target.at({n - 1 - i[0]})};
    });
    return Tensors{reversed, target, reversed, x[0]};
  });
  expectAgreement(program, {{counting({40})}});
}

TEST_F(Examples, ManyRowsAndDepthsOfAnyLengthAreBlocked) {
  Program program(inputsOf({{m, n}, {n, 70}}), [](auto x) {
    auto small = [](Tensor large) { return map(Function::Rem, {large, 7}); };
    return Tensors{matmul(small(x[0]), small(x[1]))};
  });
  std::vector<std::vector<Array>> runs;
  for (auto [rows, depth] : {std::pair(145, 0), {145, 577}, {433, 5}, {1, 1153}, {3461, 1}})
    runs.push_back({counting({rows, depth}), counting({depth, 70})});
  expectAgreement(program, runs);
}

TEST_F(Examples, ProductsOfConstantsAndOfRepeatsHaveTheirOperands) {
  Program program(inputsOf({{m, 1}, {1, n}}), [&](auto x) {
    return Tensors{matmul(x[0], x[1]), matmul(full({m, 1}, 3, DType::F32), x[1]),
                   matmul(x[0], full({1, n}, 2, DType::F32)),
                   matmul(broadcastTo(x[0], {m, 20}), broadcastTo(x[1], {20, n})),
                   matmul(reshape(convert(iota(m), DType::F32), {m, 1}), x[1])};
  });
  expectAgreement(program, {{counting({7, 1}), counting({1, 19})}});
}

} // namespace
} // namespace tenon::test
