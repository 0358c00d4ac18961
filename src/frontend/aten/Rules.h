#pragma once

#include "frontend/aten/Call.h"

#include "llvm/ADT/StringMap.h"

namespace tenon::aten {

/// How the new tensors that a rule returns lie in PyTorch's memory.
enum class Strides : uint8_t {
  /// Contiguous if the axes of each argument are in order, and otherwise not known.
  Usual,
  Contiguous,
  /// In the order of the arguments' axes, as with a pointwise op.
  Following,
  Unknown,
  /// The rule returns `Alias`es that say.
  Given,
  /// The rule returns views of its first argument.
  View,
};

struct Rule {
  std::function<Values(const Call &)> build;
  Strides strides = Strides::Usual;
  /// Whether it writes to a tensor or looks at strides.
  bool needsLayouts = false;
  /// Stands in for `build` where an argument is complex.
  std::function<Values(const Call &)> buildOnComplex;
  /// The argument that can ask for a complex result, which also selects `buildOnComplex`.
  std::optional<size_t> dtypePosition;
};

/// The table of supported ops, by names such as `aten.add.Tensor` and `aten.relu`. The in-place
/// form of an op (`aten.add_.Tensor`) and the copying form of a view (`aten.slice_copy.Tensor`)
/// need no rule of their own.
class Rules {
public:
  using Build = std::function<Values(const Call &)>;

  static const Rules &all();

  std::optional<Rule> find(StringRef op) const;
  std::vector<StringRef> ops() const;

  /// `ops` has one name, or several with spaces between. Each that does not start with `prim.`,
  /// `prims.` or `::` gets `aten.` in front, and a `::` is dropped.
  void add(StringRef ops, Build build) { add(ops, Rule{std::move(build)}); }
  void add(StringRef ops, Strides strides, Build build) { add(ops, {std::move(build), strides}); }
  void add(StringRef ops, const Rule &rule);
  /// Lets ops take complex tensors. For one that has no rule yet, `build` takes real ones too.
  void addOnComplex(StringRef ops, const Build &build, std::optional<size_t> dtypePosition = {});

private:
  llvm::StringMap<Rule> rules;
};

/// The op that writes what `rule` gives to its first argument. Unless it writes one value
/// everywhere, no two elements of that may share memory.
Rule inPlace(const Rule &rule, bool isUniform = false);

/// Builds the op, and gives its results their layouts.
Values apply(const Rule &rule, const Call &call);
/// The first result of another op, for a rule that is defined by it.
Value apply(StringRef op, Values arguments);

// Each is in the file of its name under rules/.
#define TENON_FAMILY(Name) void add##Name##Rules(Rules &rules);
#include "frontend/aten/Families.def"

} // namespace tenon::aten
