// The symbols and the facts of branches and loops.

#include "Arrays.h"
#include "Program.h"

namespace tenon::test {
namespace {

class Control : public testing::Test {
protected:
  static auto giving(Tensor tensor) {
    return [=] { return Tensors{tensor}; };
  }

  Dim m = Dim::symbol("m"), n = Dim::symbol("n");
};

TEST_F(Control, ADecidedConditionBuildsOneBranch) {
  Program program(inputsOf({{n}}), [&](auto x) {
    return ifElse(holds({ge(n, 0)}), giving(x[0]), []() -> Tensors { fail("never built"); });
  });
  EXPECT_EQ(program.count<IfOp>(), 0);
}

TEST_F(Control, OnlyDimsOnWhichBranchesDifferAreNew) {
  Program program(inputsOf({{m, 4, n}, {n, 4, n}}), [&](auto x) {
    Tensors chosen = ifElse(holds({lt(m, n)}), giving(x[0]), giving(x[1]));
    Dims shape = chosen[0].shape();
    EXPECT_TRUE(shape[0].isSymbol() && shape[0] != m && shape[0] != n);
    EXPECT_TRUE(proves(ge(shape[0], 0)));
    EXPECT_EQ(bracketed(ArrayRef(shape).drop_front()), "[4, n]");
    return chosen;
  });
}

TEST_F(Control, AFactStaysInItsBranch) {
  Program program(inputsOf({{n}}), [&](auto x) {
    auto then = [&] {
      EXPECT_TRUE(proves(le(n, 4)));
      require(eq(n, 3), "{} is not 3", n);
      return Tensors{x[0] + 1};
    };
    Tensors chosen = ifElse(holds({le(n, 4)}), then, giving(x[0]));
    EXPECT_EQ(prove(eq(n, 3)), Proof::Unknown);
    return chosen;
  });
  EXPECT_EQ(textOf(program.run({counting({3})})[0]), "f32[3] 1 2 3");
  EXPECT_EQ(textOf(program.run({counting({5})})[0]), "f32[5] 0 1 2 3 4");
  EXPECT_FAILS(Error, program.run({counting({2})}), "2 is not 3");
}

TEST_F(Control, AContradictionInABranchFailsOnlyIfItRuns) {
  Program program(inputsOf({{n}}), [&](auto x) {
    auto then = [&] {
      require(gt(n, 8), "too short");
      return Tensors{x[0]};
    };
    return ifElse(holds({le(n, 1)}), then, giving(x[0]));
  });
  EXPECT_EQ(textOf(program.run({counting({2})})[0]), "f32[2] 0 1");
  EXPECT_FAILS(Error, program.run({counting({1})}), "too short");
}

TEST_F(Control, ASymbolBoundInABranchDoesNotEscape) {
  Program program(inputsOf({{}}, DType::I64), [&](auto x) {
    auto count = [&] { return Tensors{iota(bind(x[0]))}; };
    return ifElse(x[0] > 0, count, [&] { return Tensors{iota(bind(-x[0]))}; });
  });
  EXPECT_EQ(textOf(program.run({integers({}, {-2})})[0]), "i64[2] 0 1");
}

TEST_F(Control, BranchesOfDifferentRankLeaveNothingBehind) {
  Program program(inputsOf({{n}, {n, n}}), [&](auto x) {
    EXPECT_THROW(ifElse(holds({le(n, 4)}), giving(x[0]), giving(x[1])), RankMismatch);
    return Tensors{x[0]};
  });
  EXPECT_EQ(program.count<IfOp>(), 0);
}

TEST_F(Control, ALoopKeepsTheDimsThatItsBodyKeeps) {
  Program program(inputsOf({{m, n}}), [&](auto x) {
    Tensors results = whileLoop({holds({lt(m, 3)}), x[0]}, [&](ArrayRef<Tensor> carried) {
      Tensor taller = pad(carried[1], {0, 0}, {1, 0}, scalar(9, DType::F32));
      return Tensors{holds({lt(taller.dim(0), 3)}), taller};
    });
    EXPECT_TRUE(results[1].dim(0).isSymbol() && results[1].dim(0) != m);
    EXPECT_EQ(results[1].dim(1), n);
    return Tensors{results[1]};
  });
  EXPECT_EQ(textOf(program.run({counting({1, 2})})[0]), "f32[3, 2] 0 1 9 9 9 9");
}

TEST_F(Control, AChangeOfShapeSpreadsFromOneCarriedValueToTheNext) {
  Program program(inputsOf({{n}}), [&](auto x) {
    Tensor start = fromDim(0);
    Tensors results = whileLoop({start < 3, start, x[0], x[0]}, [&](ArrayRef<Tensor> carried) {
      Tensor next = carried[1] + 1;
      return Tensors{next < 3, next, concat({carried[2], x[0]}, 0), carried[2]};
    });
    return Tensors{fromDims({results[2].dim(0), results[3].dim(0)})};
  });
  EXPECT_EQ(textOf(program.run({counting({2})})[0]), "i64[2] 8 6");
}

TEST_F(Control, ALoopMayNotChangeARankOrADType) {
  auto loop = [&](function_ref<Tensor(Tensor)> change) {
    Program(inputsOf({{n}}), [&](auto x) {
      return whileLoop({holds({lt(n, 3)}), x[0]},
                       [&](ArrayRef<Tensor> now) { return Tensors{now[0], change(now[1])}; });
    });
  };
  EXPECT_THROW(loop([](Tensor x) { return unsqueeze(x, {0}); }), Error);
  EXPECT_THROW(loop([](Tensor x) { return convert(x, DType::F64); }), Error);
}

} // namespace
} // namespace tenon::test
