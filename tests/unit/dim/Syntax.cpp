#include "Printers.h"
#include "dim/Parser.h"

namespace tenon::test {
namespace {

Dim parsed(StringRef text) {
  DimParser parser(text);
  Dim dim = parser.dim();
  parser.expectEnd();
  return dim;
}

TEST(Syntax, OperatorsBindAsInPython) {
  EXPECT_EQ(parsed("2 + 3 * 4"), Dim(14));
  EXPECT_EQ(parsed("10 - 3 - 2"), Dim(5));
  EXPECT_EQ(parsed("-7 // 2"), Dim(-4));
  EXPECT_EQ(parsed("-7 % 4"), Dim(1));
  EXPECT_EQ(parsed("7 / 2 * 2"), Dim(6));
}

TEST(Syntax, SumsPrintAsPeopleWriteThem) {
  EXPECT_EQ(parsed("seq+past").str(), "past + seq");
  EXPECT_EQ(parsed("-1+seq").str(), "seq - 1");
}

TEST(Syntax, AnyNameReadsBack) {
  for (const char *name : {"past + 1", "2d", "min", "a\"b", "a\\b", "höhe", "x>y", "a]"})
    EXPECT_EQ(parsed((Dim::symbol(name) + 1).str()), Dim::symbol(name) + 1);
}

TEST(Syntax, TheEndsOfTheIntegersReadBack) {
  for (Dim dim : {Dim(INT64_MAX), Dim(INT64_MIN), Dim::symbol("n") + INT64_MIN})
    EXPECT_EQ(parsed(dim.str()), dim);
}

TEST(Syntax, ConditionsHaveSixComparisons) {
  Dim n = Dim::symbol("n");
  std::pair<StringRef, Condition> examples[] = {{"n==4", eq(n, 4)}, {"n!=4", ne(n, 4)},
                                                {"n<=4", le(n, 4)}, {"n<4", lt(n, 4)},
                                                {"n>=4", ge(n, 4)}, {"n>4", gt(n, 4)}};
  for (auto [text, condition] : examples)
    EXPECT_TRUE(DimParser(text).condition() == condition) << text.str();
}

TEST(Syntax, MistakesAreErrors) {
  for (const char *text :
       {"", "n +", "(n", "n m", "min(n", "select(n, 1)", "sqrt(n)", "\"n", "99999999999999999999"})
    EXPECT_THROW(parsed(text), Error) << text;
}

TEST(Syntax, DeepNestingIsAnError) {
  EXPECT_THROW(parsed(std::string(100000, '(')), Error);
  EXPECT_THROW(parsed(std::string(100000, '-')), Error);
}

TEST(Overflow, CoefficientsAndValuesAreChecked) {
  Dim n = Dim::symbol("n");
  EXPECT_THROW(n * INT64_MAX * 2, DimOverflow);
  EXPECT_THROW(Dim(INT64_MAX) + 1, DimOverflow);
  EXPECT_THROW(-Dim(INT64_MIN), DimOverflow);
  EXPECT_THROW(floorDiv(Dim(INT64_MIN), -1), DimOverflow);
  EXPECT_THROW(evaluate(n * n, [](Dim) { return int64_t{1} << 32; }), DimOverflow);
}

TEST(Overflow, AProofAboutHugeNumbersDoesNotThrow) {
  Facts facts;
  Dim n = Dim::symbol("n");
  facts.declareInput(n);
  EXPECT_NE(facts.prove(le(n, INT64_MAX)), Proof::No);
  EXPECT_NE(facts.prove(le(INT64_MIN, n)), Proof::No);
  EXPECT_EQ(facts.prove(le(n * n * n * n, 100)), Proof::Unknown);
  EXPECT_EQ(facts.simplify(min(n, INT64_MAX)), n);
}

} // namespace
} // namespace tenon::test
