#pragma once

#include "support/LLVM.h"

#include "llvm/Support/FormatVariadic.h"

#include <stdexcept>
#include <string>

namespace tenon {

/// A fault of the model or its data. Whoever knows the user's node catches it and adds that.
/// LLVM is built without exceptions, so never let one pass through its frames.
class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// A wrong option.
class UsageError : public Error {
public:
  using Error::Error;
};

/// A bug in Tenon.
class InternalError : public std::logic_error {
public:
  using std::logic_error::logic_error;
};

/// `llvm::formatv` as a string: `format("{0} is not {1}", a, b)`.
template <typename... Values> std::string format(const char *pattern, const Values &...values) {
  return llvm::formatv(false, pattern, values...).str();
}

template <typename Kind = Error, typename... Values>
[[noreturn]] void fail(const char *pattern, const Values &...values) {
  throw Kind(tenon::format(pattern, values...));
}

template <typename... Values> void check(bool holds, const char *pattern, const Values &...values) {
  if (!holds)
    fail(pattern, values...);
}

/// Prints a range as `[a, b]`.
template <typename Range> std::string bracketed(const Range &range) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  stream << '[';
  llvm::interleaveComma(range, stream);
  stream << ']';
  return text;
}

} // namespace tenon
