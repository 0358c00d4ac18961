#pragma once

#include "tenon.h"

#include <concepts>
#include <string>
#include <string_view>

/// Thrown inside the runtime, and handed to the caller by the C API.
struct TenonStatus {
  TenonStatusCode code;
  std::string message;
};

namespace tenon::runtime {

using Failure = TenonStatus;

inline void append(std::string &text, std::string_view part) { text += part; }
void append(std::string &text, std::integral auto part) { text += std::to_string(part); }

/// Joins strings and integers.
std::string join(const auto &...parts) {
  std::string text;
  (append(text, parts), ...);
  return text;
}

[[noreturn]] void fail(TenonStatusCode code, const auto &...parts) {
  throw Failure{code, join(parts...)};
}

} // namespace tenon::runtime
