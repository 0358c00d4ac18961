#pragma once

#include "support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

#include <algorithm>

namespace tenon::exporters {

/// `wanted`, or else that with a number after it. It is added to `taken`.
inline std::string takeName(const std::string &wanted, llvm::StringSet<> &taken) {
  std::string name = wanted;
  for (int64_t copy = 2; !taken.insert(name).second; ++copy)
    name = format("{0}_{1}", wanted, copy);
  return name;
}

/// The same for a symbol, which back ends put into the names of their own functions and files.
inline std::string takeSymbol(std::string wanted, llvm::StringSet<> &taken) {
  std::ranges::replace_if(
      wanted, [](char letter) { return !llvm::isAlnum(letter) && letter != '.'; }, '_');
  return takeName(wanted, taken);
}

} // namespace tenon::exporters
