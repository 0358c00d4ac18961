#include "frontend/onnx/Rules.h"

namespace tenon::onnx {

Values Rule::apply(const Node &node) const {
  for (const Value &input : node.inputs)
    if (input.tensor && isNarrow(input.tensor.dtype()))
      check(acceptsNarrow, "it is not defined on {0}", input.tensor.dtype());
  Values results = build(node);
  node.refuseUnreadInputs();
  return results;
}

const Rules &Rules::all() {
  static const Rules table = [] {
    Rules rules;
#define TENON_FAMILY(Name) add##Name##Rules(rules);
#include "frontend/onnx/Families.def"
    return rules;
  }();
  return table;
}

const Rule *Rules::find(StringRef op) const {
  auto found = rules.find(op);
  return found == rules.end() ? nullptr : &found->second;
}

std::vector<StringRef> Rules::ops() const {
  std::vector<StringRef> names(rules.keys().begin(), rules.keys().end());
  llvm::sort(names);
  return names;
}

Rule &Rules::add(StringRef op, std::function<Values(const Node &)> build) {
  auto [entry, isNew] = rules.try_emplace(op, Rule{std::move(build)});
  if (!isNew)
    fail<InternalError>("{0} has two rules", op);
  return entry->second;
}

void Rules::acceptNarrow(ArrayRef<StringRef> ops) {
  for (StringRef op : ops)
    rules.find(op)->second.acceptsNarrow = true;
}

} // namespace tenon::onnx
