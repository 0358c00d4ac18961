#pragma once

#include "frontend/onnx/Node.h"

namespace tenon::onnx {

/// The newest version of the default domain whose changes the rules know.
inline constexpr int64_t newestOpset = 29;

/// What an op means, in each opset. It returns the op's outputs, and may leave out those that the
/// node does not want.
struct Rule {
  std::function<Values(const Node &)> build;
  /// The inputs that give sizes. What they are computed from is carried as dims from its source, so
  /// that two uses of one number from data are known to be equal.
  Axes sizeInputs;
  /// Whether it looks at its input's shape alone.
  bool readsOnlyShapes = false;
  /// Whether it moves or converts the narrow dtypes, on which the core cannot compute.
  bool acceptsNarrow = false;

  Values apply(const Node &node) const;
};

/// The table of supported ops. One outside the default domain has its domain and a dot in front.
class Rules {
public:
  static const Rules &all();

  const Rule *find(StringRef op) const;
  std::vector<StringRef> ops() const;

  Rule &add(StringRef op, std::function<Values(const Node &)> build);

  /// Lets the rules of `ops` take inputs of the narrow dtypes.
  void acceptNarrow(ArrayRef<StringRef> ops);

private:
  llvm::StringMap<Rule> rules;
};

// Each is in the file of its name under rules/.
#define TENON_FAMILY(Name) void add##Name##Rules(Rules &rules);
#include "frontend/onnx/Families.def"

} // namespace tenon::onnx
