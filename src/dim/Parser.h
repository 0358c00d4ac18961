#pragma once

#include "dim/Condition.h"

namespace tenon {

/// Reads dims from text, and throws an `Error` on a mistake. The syntax has integers, names,
/// `"quoted names"`, `+ - * / %` (`/` and `//` round down), parentheses, and the functions `min`,
/// `max`, `broadcast` and `select`.
class DimParser {
public:
  explicit DimParser(StringRef text) : whole(text), rest(text) {}

  Dim dim();
  /// Dims with commas between them, up to the end or a closing bracket.
  Dims list();
  /// Two dims and one of `== != <= < >= >`.
  Condition condition();
  StringRef word();

  bool accept(StringRef token);
  void expect(StringRef token);
  void expectEnd();

private:
  Dim term();
  Dim factor();
  Dim call(StringRef function);
  Dim quotedSymbol();
  [[noreturn]] void expected(StringRef what) const;

  StringRef whole;
  StringRef rest;
  int depth = 0;
};

} // namespace tenon
