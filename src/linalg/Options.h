#pragma once

#include <string>
#include <vector>

namespace tenon::linalg {

struct Options {
  /// What to call the function. By default it is the source's name for it.
  std::string functionName;
  /// Some of `i64` and `f64`, which become 32 bits wide.
  std::vector<std::string> demoted;
  bool isBytecode = false;
};

} // namespace tenon::linalg
