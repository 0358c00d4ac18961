#pragma once

#include "Random.h"
#include "dim/Condition.h"

#include <functional>

namespace tenon::test {

using Assignment = llvm::SmallDenseMap<Dim, int64_t, 16>;

int64_t evaluateAt(Dim dim, const Assignment &assignment);
std::string describe(const Assignment &assignment);

/// A dim, beside the expression as it was written and its value by plain arithmetic.
struct Expression {
  Dim dim;
  std::string text;
  /// Absent where the expression is undefined.
  std::function<std::optional<int64_t>(const Assignment &)> valueAt;

  static Expression of(int64_t constant);
  static Expression ofSymbol(Dim symbol);
};

struct Statement {
  Condition condition;
  std::string text;
  std::function<std::optional<bool>(const Assignment &)> holdsAt;
};

/// Often reuses its earlier expressions, since rules and proofs apply where parts repeat.
class RandomExpressions {
public:
  RandomExpressions(Random &random, ArrayRef<Dim> symbols) : random(random), symbols(symbols) {}

  Expression expression(int64_t depth);
  Statement statement(int64_t depth);

private:
  Expression leaf();
  Expression compound(int64_t depth);

  Random &random;
  Dims symbols;
  /// Earlier expressions, by depth.
  std::vector<Expression> earlier[3];
};

} // namespace tenon::test
