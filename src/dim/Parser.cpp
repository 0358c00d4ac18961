#include "dim/Parser.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"

#include <numeric>

namespace tenon {

/// Far above what people write, and far below what would exhaust the stack.
static constexpr int deepestNesting = 200;

bool DimParser::accept(StringRef token) {
  rest = rest.ltrim();
  return rest.consume_front(token);
}

void DimParser::expect(StringRef token) {
  if (!accept(token))
    expected(format("'{0}'", token));
}

void DimParser::expectEnd() {
  if (!rest.trim().empty())
    expected("nothing more");
}

void DimParser::expected(StringRef what) const {
  if (rest.trim().empty())
    fail("expected {0} at the end of '{1}'", what, whole);
  fail("expected {0} at '{1}' in '{2}'", what, rest.trim(), whole);
}

StringRef DimParser::word() {
  rest = rest.ltrim();
  StringRef text = rest.take_while([](char c) { return llvm::isAlnum(c) || c == '_' || c == '.'; });
  if (text.empty())
    expected("a name or a number");
  rest = rest.drop_front(text.size());
  return text;
}

Dims DimParser::list() {
  Dims dims;
  rest = rest.ltrim();
  if (rest.empty() || rest.starts_with("]") || rest.starts_with(")"))
    return dims;
  do
    dims.push_back(dim());
  while (accept(","));
  return dims;
}

Condition DimParser::condition() {
  const std::pair<StringRef, Condition (*)(Dim, Dim)> relations[] = {
      {"==", eq}, {"!=", ne}, {"<=", le}, {">=", ge}, {"<", lt}, {">", gt}, {"=", eq}};
  Dim left = dim();
  for (auto [token, relate] : relations)
    if (accept(token))
      return relate(left, dim());
  expected("one of == != <= < >= >");
}

Dim DimParser::dim() {
  Dim sum = term();
  for (;;) {
    if (accept("+"))
      sum = sum + term();
    else if (accept("- 9223372036854775808")) // Its magnitude is no 64-bit integer.
      sum = sum + INT64_MIN;
    else if (accept("-"))
      sum = sum - term();
    else
      return sum;
  }
}

Dim DimParser::term() {
  auto divisor = [&] {
    Dim value = factor();
    check(value != 0, "division by zero in '{0}'", whole);
    return value;
  };
  Dim result = factor();
  for (;;) {
    if (accept("*"))
      result = result * factor();
    else if (accept("//") || accept("/"))
      result = floorDiv(result, divisor());
    else if (accept("%"))
      result = mod(result, divisor());
    else
      return result;
  }
}

Dim DimParser::factor() {
  llvm::scope_exit leave([&] { --depth; });
  check(++depth <= deepestNesting, "an expression is nested more than {0} deep", deepestNesting);
  if (accept("-9223372036854775808"))
    return INT64_MIN;
  if (accept("-"))
    return -factor();
  if (accept("\""))
    return quotedSymbol();
  if (accept("(")) {
    Dim inner = dim();
    expect(")");
    return inner;
  }
  StringRef text = word();
  if (!llvm::isDigit(text[0]))
    return accept("(") ? call(text) : Dim::symbol(text);
  int64_t value = 0;
  check(!text.getAsInteger(10, value), "'{0}' in '{1}' is not a 64-bit integer", text, whole);
  return value;
}

Dim DimParser::call(StringRef function) {
  Dims operands = list();
  expect(")");
  if (function == "select" && operands.size() == 3)
    return select(operands[0], operands[1], operands[2]);
  const std::pair<StringRef, Dim (*)(Dim, Dim)> sets[] = {
      {"min", min}, {"max", max}, {"broadcast", broadcast}};
  for (auto [name, pair] : sets)
    if (function == name && !operands.empty())
      return std::accumulate(operands.begin() + 1, operands.end(), operands[0], pair);
  fail("there is no function '{0}' of {1} dims, in '{2}'", function, operands.size(), whole);
}

Dim DimParser::quotedSymbol() {
  std::string name;
  while (!rest.consume_front("\"")) {
    if (rest.empty())
      expected("a closing quote");
    uint8_t byte = rest[0];
    bool isEscape =
        byte == '\\' && rest.size() > 2 && llvm::tryGetHexFromNibbles(rest[1], rest[2], byte);
    name += static_cast<char>(byte);
    rest = rest.drop_front(isEscape ? 3 : 1);
  }
  return Dim::symbol(name);
}

} // namespace tenon
