#include "RandomExpressions.h"

#include <cmath>

namespace tenon::test {
namespace {

using Value = std::optional<int64_t>;

/// Keeps every product of two values, and the terms of their normal forms, within 64 bits.
constexpr int64_t largestValue = 1 << 20;

Value floorQuotient(int64_t a, int64_t b) {
  return b == 0 ? Value() : static_cast<int64_t>(std::floor(static_cast<double>(a) / b));
}

struct Operator {
  const char *pattern;
  Dim (*build)(Dim, Dim);
  Value (*compute)(int64_t, int64_t);
  bool favoursConstants = false;
};

const Operator operators[] = {
    {"({0} + {1})", [](Dim a, Dim b) { return a + b; },
     [](int64_t a, int64_t b) -> Value { return a + b; }},
    {"({0} - {1})", [](Dim a, Dim b) { return a - b; },
     [](int64_t a, int64_t b) -> Value { return a - b; }},
    {"({0} * {1})", [](Dim a, Dim b) { return a * b; },
     [](int64_t a, int64_t b) -> Value { return a * b; }, true},
    {"({0} / {1})", floorDiv, floorQuotient, true},
    {"(-(-{0} / {1}))", ceilDiv,
     [](int64_t a, int64_t b) {
       return b == 0 ? Value() : static_cast<int64_t>(std::ceil(static_cast<double>(a) / b));
     },
     true},
    {"({0} % {1})", mod, [](int64_t a, int64_t b) { return b == 0 ? Value() : (a % b + b) % b; },
     true},
    {"min({0}, {1})", min, [](int64_t a, int64_t b) -> Value { return std::min(a, b); }},
    {"max({0}, {1})", max, [](int64_t a, int64_t b) -> Value { return std::max(a, b); }},
    {"broadcast({0}, {1})", broadcast,
     [](int64_t a, int64_t b) {
       // Only sizes are broadcast.
       return a < 0 || b < 0 ? Value() : a == 1 ? b : b == 1 || a == b ? a : Value();
     }},
};

struct Comparison {
  const char *pattern;
  Condition (*build)(Dim, Dim);
  bool (*holds)(int64_t, int64_t);
};

const Comparison comparisons[] = {
    {"{0} == {1}", eq, [](int64_t a, int64_t b) { return a == b; }},
    {"{0} != {1}", ne, [](int64_t a, int64_t b) { return a != b; }},
    {"{0} <= {1}", le, [](int64_t a, int64_t b) { return a <= b; }},
    {"{0} < {1}", lt, [](int64_t a, int64_t b) { return a < b; }},
    {"{0} >= {1}", ge, [](int64_t a, int64_t b) { return a >= b; }},
    {"{0} > {1}", gt, [](int64_t a, int64_t b) { return a > b; }},
    {"broadcastable({0}, {1})", broadcastable,
     [](int64_t a, int64_t b) { return a == b || a == 1 || b == 1; }},
    {"broadcasts_to({0}, {1})", broadcastsTo,
     [](int64_t a, int64_t b) { return a == b || a == 1; }},
};

Expression combined(const Operator &op, const Expression &a, const Expression &b) {
  return {op.build(a.dim, b.dim), tenon::format(op.pattern, a.text, b.text),
          [&op, a = a.valueAt, b = b.valueAt](const Assignment &at) {
            Value left = a(at), right = b(at);
            Value result = left && right ? op.compute(*left, *right) : Value();
            return result && std::abs(*result) <= largestValue ? result : Value();
          }};
}

Expression selected(const Expression &test, const Expression &a, const Expression &b) {
  return {select(test.dim, a.dim, b.dim),
          tenon::format("select({0}, {1}, {2})", test.text, a.text, b.text),
          [test = test.valueAt, a = a.valueAt, b = b.valueAt](const Assignment &at) {
            Value sign = test(at), first = a(at), second = b(at);
            return !sign || !first || !second ? Value() : *sign >= 0 ? first : second;
          }};
}

} // namespace

int64_t evaluateAt(Dim dim, const Assignment &assignment) {
  return evaluate(dim, [&](Dim symbol) { return assignment.at(symbol); });
}

std::string describe(const Assignment &assignment) {
  std::vector<std::string> entries;
  for (auto [symbol, value] : assignment)
    entries.push_back(tenon::format("{0} = {1}", symbol, value));
  llvm::sort(entries);
  return bracketed(entries);
}

Expression Expression::of(int64_t constant) {
  return {constant, tenon::format(constant < 0 ? "({0})" : "{0}", constant),
          [=](const Assignment &) { return constant; }};
}

Expression Expression::ofSymbol(Dim symbol) {
  return {symbol, symbol.str(), [=](const Assignment &at) { return at.at(symbol); }};
}

Expression RandomExpressions::leaf() {
  return random.oneIn(4) ? Expression::of(random.pick({0, 1, 1, -1, 2, 2, -2, 3, 4, -5, 6, 8}))
                         : Expression::ofSymbol(random.pick(symbols));
}

Expression RandomExpressions::compound(int64_t depth) {
  auto operand = [&] { return expression(random.oneIn(2) ? depth - 1 : random.below(depth)); };
  Expression a = operand(), b = operand();
  if (random.oneIn(14))
    return selected(operand(), a, b);
  // Sums and products, which come first, are the most common in shapes.
  const Operator &op = operators[random.below(random.oneIn(3) ? 3 : std::ssize(operators))];
  if (op.favoursConstants && random.oneIn(2))
    b = Expression::of(random.pick({2, 2, 3, 4, 4, 6, 8, -1, -2, -3}));
  return combined(op, a, b);
}

Expression RandomExpressions::expression(int64_t depth) {
  if (depth == 0)
    return leaf();
  if (depth >= std::ssize(earlier))
    return compound(depth);
  if (!earlier[depth].empty() && random.oneIn(3))
    return random.pick(earlier[depth]);
  Expression result = compound(depth);
  if (earlier[depth].size() < 6)
    earlier[depth].push_back(result);
  return result;
}

Statement RandomExpressions::statement(int64_t depth) {
  Expression a = expression(random.between(0, depth)), b = expression(random.between(0, depth));
  const Comparison &comparison = comparisons[random.oneIn(5) ? 0 : random.below(8)];
  bool needsSizes = &comparison >= comparisons + 6;
  return {comparison.build(a.dim, b.dim), tenon::format(comparison.pattern, a.text, b.text),
          [&comparison, needsSizes, a = a.valueAt,
           b = b.valueAt](const Assignment &at) -> std::optional<bool> {
            Value left = a(at), right = b(at);
            if (!left || !right || (needsSizes && (*left < 0 || *right < 0)))
              return std::nullopt;
            return comparison.holds(*left, *right);
          }};
}

} // namespace tenon::test
