// Random expressions, built without facts, against plain arithmetic.

#include "Printers.h"
#include "RandomExpressions.h"
#include "dim/Parser.h"

namespace tenon::test {
namespace {

Dims symbols() { return {Dim::symbol("a"), Dim::symbol("b"), Dim::symbol("c")}; }

Dim parsed(StringRef text) {
  DimParser parser(text);
  Dim dim = parser.dim();
  parser.expectEnd();
  return dim;
}

/// One seed's expressions and assignments.
struct Trial {
  explicit Trial(int64_t seed) : random(seed), expressions(random, symbols()) {
    for (Assignment &assignment : assignments)
      for (Dim symbol : symbols())
        assignment[symbol] = random.oneIn(2) ? random.between(-1, 2) : random.between(-9, 17);
  }

  Expression next() { return expressions.expression(random.between(1, 3)); }

  testing::AssertionResult agrees(Dim dim, const Expression &expression) const {
    for (const Assignment &at : assignments)
      if (auto wanted = expression.valueAt(at); wanted && evaluateAt(dim, at) != *wanted)
        return testing::AssertionFailure()
               << expression.text << " is " << *wanted << " at " << describe(at) << ", but "
               << dim.str() << " is " << evaluateAt(dim, at);
    return testing::AssertionSuccess();
  }

  Random random;
  RandomExpressions expressions;
  Assignment assignments[40];
};

void forEachTrial(function_ref<void(Trial &)> property) {
  for (int64_t seed : seeds(3000)) {
    SCOPED_TRACE(testing::Message() << "TENON_TEST_SEED=" << seed);
    Trial trial(seed);
    ASSERT_NO_THROW(property(trial));
    if (testing::Test::HasFailure())
      return;
  }
}

TEST(AlgebraProperties, NormalFormHasTheValueOfTheExpression) {
  forEachTrial([](Trial &trial) {
    for (int64_t depth : {1, 2, 2, 3, 3, 4}) {
      Expression expression = trial.expressions.expression(depth);
      EXPECT_TRUE(trial.agrees(expression.dim, expression));
    }
  });
}

TEST(AlgebraProperties, RingLawsGiveTheSamePointer) {
  forEachTrial([](Trial &trial) {
    Dim a = trial.next().dim, b = trial.next().dim, c = trial.next().dim;
    EXPECT_EQ(a + b, b + a);
    EXPECT_EQ(a * b, b * a);
    EXPECT_EQ((a + b) + c, a + (b + c));
    EXPECT_EQ((a * b) * c, a * (b * c));
    EXPECT_EQ(a * (b + c), a * b + a * c);
    EXPECT_EQ((a + b) - b, a);
  });
}

TEST(AlgebraProperties, ExtremesIgnoreOrderAndRepeats) {
  forEachTrial([](Trial &trial) {
    Dim a = trial.next().dim, b = trial.next().dim;
    EXPECT_EQ(min(a, b), min(b, a));
    EXPECT_EQ(max(a, b), max(b, a));
    EXPECT_EQ(min(a, a), a);
    EXPECT_EQ(min(min(a, b), b), min(a, b));
    EXPECT_EQ(max(a, max(a, b)), max(a, b));
  });
}

TEST(AlgebraProperties, ADimIsTheSumOfItsTerms) {
  forEachTrial([](Trial &trial) {
    Dim dim = trial.next().dim, sum = dim.offset();
    for (const Term &term : dim.terms())
      sum = sum + term.coefficient * product(term.factors);
    EXPECT_EQ(sum, dim);
  });
}

TEST(AlgebraProperties, PrintedDimsReadBackAsThemselves) {
  forEachTrial([](Trial &trial) {
    Dim dim = trial.next().dim;
    EXPECT_EQ(parsed(dim.str()), dim);
  });
}

TEST(AlgebraProperties, TheParserBuildsWhatIsWritten) {
  forEachTrial([](Trial &trial) {
    Expression expression = trial.next();
    // The parser refuses a divisor that is always 0.
    if (expression.valueAt(trial.assignments[0]))
      EXPECT_EQ(parsed(expression.text), expression.dim) << expression.text;
  });
}

TEST(AlgebraProperties, SubstitutionReplacesAllSymbolsAtOnce) {
  forEachTrial([](Trial &trial) {
    Expression outer = trial.next();
    Substitution substitution;
    SmallVector<std::pair<Dim, Expression>> inner;
    for (Dim symbol : symbols()) {
      inner.emplace_back(symbol, trial.expressions.expression(trial.random.below(2)));
      substitution[symbol] = inner.back().second.dim;
      outer.text += tenon::format(", {0} := {1}", symbol, inner.back().second.text);
    }
    auto valueAt = [&](const Assignment &at) -> std::optional<int64_t> {
      Assignment replaced;
      for (auto &[symbol, expression] : inner) {
        std::optional<int64_t> value = expression.valueAt(at);
        if (!value)
          return std::nullopt;
        replaced[symbol] = *value;
      }
      return outer.valueAt(replaced);
    };
    EXPECT_TRUE(trial.agrees(substitute(outer.dim, substitution), {0, outer.text, valueAt}));
  });
}

TEST(AlgebraProperties, DivisionAndLinesRecomposeTheirDim) {
  forEachTrial([](Trial &trial) {
    Dim a = trial.next().dim, b = trial.next().dim;
    if (b != Dim(0)) {
      Division division = dividePolynomials(a, b);
      EXPECT_EQ(division.quotient * b + division.remainder, a);
      EXPECT_EQ(floorDiv(a * b, b), a) << b.str();
    }
    if (Dim factor = commonFactor(a, b); factor != Dim(0)) {
      EXPECT_EQ(dividePolynomials(a, factor).remainder, Dim(0));
      EXPECT_EQ(dividePolynomials(b, factor).remainder, Dim(0));
    }
    Dim atom = trial.random.pick(symbols());
    if (std::optional<Line> line = lineIn(a, atom))
      EXPECT_EQ(line->slope * atom + line->rest, a);
  });
}

TEST(AlgebraProperties, AnIndicatorSaysWhetherItsConditionHolds) {
  forEachTrial([](Trial &trial) {
    Statement statement = trial.expressions.statement(2);
    Condition condition = statement.condition;
    auto valueAt = [&](const Assignment &at) -> std::optional<int64_t> {
      std::optional<bool> holds = statement.holdsAt(at);
      if (holds)
        EXPECT_EQ(
            condition.holdsFor(evaluateAt(condition.left, at), evaluateAt(condition.right, at)),
            *holds);
      return holds;
    };
    EXPECT_TRUE(trial.agrees(condition.indicator(), {0, statement.text, valueAt}));
  });
}

TEST(AlgebraProperties, StructuralOrderIsTotal) {
  forEachTrial([](Trial &trial) {
    Dim a = trial.next().dim, b = trial.next().dim, c = trial.next().dim;
    EXPECT_EQ(structuralOrder(a, b) == 0, a == b);
    EXPECT_EQ(structuralOrder(a, b) < 0, structuralOrder(b, a) > 0);
    if (structuralOrder(a, b) < 0 && structuralOrder(b, c) < 0)
      EXPECT_TRUE(structuralOrder(a, c) < 0);
  });
}

} // namespace
} // namespace tenon::test
