#include "Arrays.h"
#include "Program.h"

namespace tenon::test {
namespace {

TEST(Generate, FoldsOverALengthThatDependsOnTheIndex) {
  Array sums = compute({floats({4}, {1, 2, 3, 4})}, [](auto x) {
    return generate(x[0].shape(), [&](Index i) {
      return foldOver(Function::Add, {i[0] + 1}, scalar(0, DType::F32),
                      [&](Index k) { return x[0].at(k); });
    });
  });
  EXPECT_EQ(textOf(sums), "f32[4] 1 3 6 10");
}

TEST(Generate, ABranchGuardsItsLoad) {
  Array shifted = compute({floats({3}, {1, 2, 3})}, [](auto x) {
    return generate(x[0].shape(), [&](Index i) {
      return ifElse(
          holds({ge(i[0], 1)}), [&] { return Tensors{x[0].at({i[0] - 1})}; },
          [&] { return Tensors{scalar(9, DType::F32)}; })[0];
    });
  });
  EXPECT_EQ(textOf(shifted), "f32[3] 9 1 2");
}

TEST(Update, EachStepSeesTheWritesBeforeIt) {
  Array target = floats({3}, {10, 20, 30});
  auto countInto = [&](const Array &indices) {
    return textOf(compute({target, indices}, [](auto x) {
      return update(x[0], x[1].shape(), {}, [&](Tensor current, Index i) {
        Dim place = checkedIndex(x[1].at(i), x[0].dim(0));
        return Write{{place}, current.at({place}) + 1};
      });
    }));
  };
  EXPECT_EQ(countInto(integers({3}, {2, 0, -1})), "f32[3] 11 20 32");
  EXPECT_EQ(textOf(target), "f32[3] 10 20 30");
  EXPECT_FAILS(Error, countInto(integers({1}, {3})), "3");
}

TEST(If, ItsSymbolHasTheSizeOfTheBranchThatRan) {
  auto sizeGiven = [](bool test) {
    Array condition = Array::ofIntegers(DType::Bool, {}, test);
    return textOf(compute({condition, counting({2}), counting({5})}, [](auto x) {
      Tensors chosen = ifElse(x[0], [&] { return Tensors{x[1]}; }, [&] { return Tensors{x[2]}; });
      return fromDim(chosen[0].dim(0));
    }));
  };
  EXPECT_EQ(sizeGiven(true), "i64[] 2");
  EXPECT_EQ(sizeGiven(false), "i64[] 5");
}

TEST(While, CarriesATensorThatGrows) {
  auto doubled = [](const Array &x) {
    return textOf(compute({x}, [](auto x) {
      auto isShort = [](Tensor some) { return holds({lt(some.dim(0), 5)}); };
      return whileLoop({isShort(x[0]), x[0]}, [&](ArrayRef<Tensor> carried) {
        Tensor more = concat({carried[1], carried[1] + 10}, 0);
        return Tensors{isShort(more), more};
      })[1];
    }));
  };
  EXPECT_EQ(doubled(counting({2})), "f32[8] 0 1 10 11 10 11 20 21");
  EXPECT_EQ(doubled(counting({5})), "f32[5] 0 1 2 3 4");
}

TEST(Require, NamesItsNodeAndShowsItsValues) {
  Dim n = Dim::symbol("n");
  Program program(inputsOf({{n}}), [&](auto x) {
    Builder &builder = Builder::current();
    builder.setLocation(mlir::NameLoc::get(builder.ops().getStringAttr("Embed node 'table'")));
    require(le(n, 2), "{} tokens are too many", n);
    return Tensors{x[0]};
  });
  EXPECT_EQ(textOf(program.run({counting({2})})[0]), "f32[2] 0 1");
  EXPECT_FAILS(Error, program.run({counting({3})}), "Embed node 'table': 3 tokens are too many");
}

TEST(Inputs, MustFitTheSignature) {
  Dim n = Dim::symbol("n");
  Program program(inputsOf({{n, 2}, {n}}), [](auto x) { return Tensors{x[0]}; });
  Array matrix = counting({3, 2});
  EXPECT_FAILS(Error, program.run({matrix}), "takes 2 inputs");
  EXPECT_FAILS(Error, program.run({matrix, matrix}), "'x1' must be f32[n], and is f32[3, 2]");
  EXPECT_FAILS(Error, program.run({matrix, counting({4})}), "'x1' must be f32[n]");
  EXPECT_FAILS(Error, program.run({matrix, counting({3}, DType::I8)}), "and is i8[3]");
}

TEST(BrokenPrograms, AreInternalErrors) {
  auto expectBroken = [](const char *text, function_ref<Tensor(Tensor)> body) {
    EXPECT_FAILS(InternalError, compute({counting({3})}, [&](auto x) { return body(x[0]); }), text);
  };
  expectBroken("in tn.slice", [](Tensor x) { return slice(x, 0, 1, x.dim(0)); });
  expectBroken("its type says [4]", [](Tensor x) { return Builder::current().refine(x, {4}); });
  expectBroken("index [3] lies outside [3]", [](Tensor x) {
    return generate(x.shape(), [&](Index i) { return x.at({i[0] + 1}); });
  });
  expectBroken("index [-1] lies outside [3]", [](Tensor x) {
    return update(x, x.shape(), {}, [&](Tensor, Index i) { return Write{{i[0] - 1}, x.at(i)}; });
  });
}

} // namespace
} // namespace tenon::test
