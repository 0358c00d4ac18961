#pragma once

#include "formats/Source.h"
#include "formats/Values.h"

#include <map>

namespace tenon::debug {

/// A part of a model that is a model too. Values go by their `ValueNames`.
struct Cut {
  /// Positions in `nodesOf`. Whatever they read must come from one of them, or be named below.
  std::vector<int64_t> nodes;
  std::vector<std::string> inputs;
  std::map<std::string, Array> constants;
  std::vector<std::string> outputs;
  /// Sizes to make smaller wherever they stand: in types, weights, lists of sizes and attributes.
  std::map<int64_t, int64_t> sizes;
  /// What to declare in place of the file's types.
  std::map<std::string, NamedDeclaration> types;
};

/// The result shares the weights of `source`.
Source cutOut(const Source &source, const Cut &cut);

} // namespace tenon::debug
