// Whatever `Facts` concludes must hold at every assignment that satisfies what it was told.

#include "Printers.h"
#include "RandomExpressions.h"

namespace tenon::test {
namespace {

/// Random facts about inputs, a bound size, a bound number of any sign and two loop indices, with
/// assignments that satisfy them.
class World {
public:
  explicit World(int64_t seed) : random(seed), assignments(400) {
    for (const char *name : {"a", "b", "c"})
      facts.declareInput(addSize(name));
    if (random.oneIn(2))
      facts.declareSize(addSize("n"));
    if (random.oneIn(2)) {
      facts.declare(symbols.emplace_back(Dim::symbol("x")));
      for (Assignment &at : assignments)
        at[symbols.back()] = random.between(-6, 6);
    }
    for (const char *name : {"i", "j"})
      if (random.oneIn(2))
        addIndex(Dim::symbol(name));
    expressions.emplace(random, symbols);
  }

  /// Assumes a random statement that some assignment satisfies.
  void learn() {
    Statement statement = expressions->statement(random.between(1, 2));
    auto holds = [&](const Assignment &at) { return statement.holdsAt(at).value_or(false); };
    if (llvm::none_of(assignments, holds))
      return;
    checkProof(statement);
    story += tenon::format("assume {0}\n", statement.text);
    facts.assume(statement.condition);
    llvm::erase_if(assignments, std::not_fn(holds));
    checkProof(statement);
  }

  /// Returns whether it was decided.
  bool checkProof(const Statement &statement) const {
    Proof proof = facts.prove(statement.condition);
    if (proof == Proof::Unknown)
      return false;
    for (const Assignment &at : assignments)
      if (statement.holdsAt(at) == (proof == Proof::No)) {
        ADD_FAILURE() << story << statement.text << " is wrongly "
                      << (proof == Proof::No ? "disproved" : "proved") << ": see " << describe(at);
        break;
      }
    return true;
  }

  /// Returns whether it changed.
  bool checkSimplification(const Expression &expression) const {
    Dim simpler = facts.simplify(expression.dim);
    for (const Assignment &at : assignments)
      if (auto value = expression.valueAt(at); value && *value != evaluateAt(simpler, at)) {
        ADD_FAILURE() << story << expression.text << " is not " << simpler.str() << " at "
                      << describe(at);
        break;
      }
    return simpler != expression.dim;
  }

  /// Returns whether it has a bound.
  bool checkRange(const Expression &expression) const {
    Interval range = facts.range(expression.dim);
    for (const Assignment &at : assignments)
      if (auto value = expression.valueAt(at); value && !range.contains(*value)) {
        ADD_FAILURE() << story << expression.text << " is not in " << double(range.low) << " to "
                      << double(range.high) << " at " << describe(at);
        break;
      }
    return range.low > -Interval::infinity || range.high < Interval::infinity;
  }

  Statement statement() { return expressions->statement(2); }
  Expression expression() { return expressions->expression(random.between(1, 3)); }

private:
  Dim addSize(StringRef name) {
    Dim symbol = symbols.emplace_back(Dim::symbol(name));
    for (Assignment &at : assignments)
      at[symbol] = random.below(random.pick({2, 5, 5, 13, 40}));
    return symbol;
  }

  void addIndex(Dim index) {
    Expression extent = RandomExpressions(random, symbols).expression(random.below(3));
    auto isEmpty = [&](const Assignment &at) { return extent.valueAt(at).value_or(0) <= 0; };
    if (llvm::all_of(assignments, isEmpty))
      return;
    llvm::erase_if(assignments, isEmpty);
    for (Assignment &at : assignments) {
      int64_t count = *extent.valueAt(at);
      at[index] = random.pick({int64_t{0}, count - 1, random.below(count)});
    }
    story += tenon::format("index {0} below {1}\n", index, extent.text);
    facts.declareIndex(index, extent.dim);
    symbols.push_back(index);
  }

  Random random;
  std::vector<Assignment> assignments;
  Dims symbols;
  Facts facts;
  std::optional<RandomExpressions> expressions;
  std::string story;
};

/// Asks `question` as facts pile up. A tenth of the answers must say something, since silence is
/// always sound.
void askInEachWorld(function_ref<bool(World &)> question) {
  int64_t asked = 0, answered = 0;
  for (int64_t seed : seeds(500)) {
    SCOPED_TRACE(testing::Message() << "TENON_TEST_SEED=" << seed);
    World world(seed);
    for (int round = 0; round < 5; ++round) {
      for (int repeat = 0; repeat < 8; ++repeat, ++asked)
        ASSERT_NO_THROW(answered += question(world));
      ASSERT_NO_THROW(world.learn());
      if (testing::Test::HasFailure())
        return;
    }
  }
  EXPECT_GT(answered, asked / 10);
}

TEST(FactsProperties, ProofsAreSound) {
  askInEachWorld([](World &world) { return world.checkProof(world.statement()); });
}

TEST(FactsProperties, SimplificationKeepsTheValue) {
  askInEachWorld([](World &world) { return world.checkSimplification(world.expression()); });
}

TEST(FactsProperties, RangesHoldTheValue) {
  askInEachWorld([](World &world) { return world.checkRange(world.expression()); });
}

} // namespace
} // namespace tenon::test
