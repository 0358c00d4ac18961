#include "frontend/aten/Rules.h"

#include "frontend/aten/Complex.h"
#include "frontend/aten/Promotion.h"
#include "frontend/aten/memory/Views.h"
#include "frontend/ops/Shapes.h"

#include "llvm/ADT/StringExtras.h"

namespace tenon::aten {
namespace {

void forEachTensor(ArrayRef<Value> values, function_ref<void(Alias &)> visit) {
  for (const Value &value : values) {
    if (value.isTensor())
      visit(value.alias());
    else if (value.isList())
      forEachTensor(value.list().items, visit);
  }
}

bool hasComplex(ArrayRef<Value> values) {
  return llvm::any_of(values, [](const Value &value) {
    return value.isComplex() || (value.isList() && hasComplex(value.list().items));
  });
}

std::string wholeName(StringRef op) {
  bool isWhole = op.consume_front("::") || op.starts_with("prim.") || op.starts_with("prims.");
  return (isWhole ? "" : "aten.") + op.str();
}

std::optional<Axes> orderOfResult(Strides strides, const Call &call, ArrayRef<Dim> shape) {
  Axes plain = axisRange(0, std::ssize(shape));
  if (llvm::count_if(shape, [](Dim size) { return size != Dim(1); }) < 2)
    return plain;
  SmallVector<const Alias *> operands;
  forEachTensor(call.arguments, [&](Alias &operand) { operands.push_back(&operand); });
  if (strides == Strides::Following)
    return orderFollowing(operands, shape);
  bool isPlain = strides == Strides::Usual && llvm::all_of(operands, [](const Alias *operand) {
                   std::optional<Axes> order = orderFollowing(operand, operand->shape());
                   return order && llvm::is_sorted(*order);
                 });
  return isPlain ? std::optional(plain) : std::nullopt;
}

void requireNoOverlap(const Alias &target) {
  if (!target.layout)
    return;
  Dims shape = target.shape();
  for (auto [size, stride] : llvm::zip(shape, target.layout->strides))
    // A stride that is a product of sizes is 0 only where there are no elements.
    if (Dim repeats = min(indicate(eq(stride, 0)), indicate(ge(size, 2))); repeats != Dim(0))
      require(eq(repeats * product(shape), 0),
              "several elements of the tensor that it writes to are one place in memory; call "
              ".clone() on that tensor first");
}

Value copyOf(const Value &value) {
  if (value.isComplex())
    return valueOf(complexAt({value}, 0));
  if (!value.isList())
    return value.tensor();
  return Value::ofList(llvm::map_to_vector<4>(value.list().items, copyOf));
}

Rule copying(const Rule &view) {
  auto build = [=](const Call &call) -> Values { return copyOf(apply(view, call).front()); };
  return {build, Strides::Contiguous, view.needsLayouts, build};
}

/// The real and imaginary parts of a complex tensor, or else the value alone.
Values partsOf(const Value &value) {
  return value.isComplex() ? Values(value.parts()) : Values(value);
}

} // namespace

Rule inPlace(const Rule &rule, bool isUniform) {
  auto build = [=](const Call &call) -> Values {
    Values targets = partsOf(call.value(0));
    Values results = apply(rule, call);
    check(!results.empty(), "it has no in-place form");
    Values parts = partsOf(results.front());
    check(parts.size() == targets.size(), "its result is {0}, and cannot be written to {1}",
          results.front(), call.value(0));
    if (rule.strides == Strides::View) {
      check(!Memory::current().isOuter(targets.front().alias().birth),
            "it changes the shape of a tensor inside a branch or a loop");
      for (auto [target, part] : llvm::zip(targets, parts))
        target.alias() = Alias(part.alias());
      return call.value(0);
    }
    auto values = llvm::map_to_vector<2>(parts, [](const Value &part) { return part.tensor(); });
    for (auto [target, value] : llvm::zip(targets, values)) {
      check(canCast(value.dtype(), target.dtype()),
            "its result is {0}, and cannot be written to {1}", value.dtype(), target.dtype());
      if (!isUniform)
        requireNoOverlap(target.alias());
      target.alias().write(convert(value, target.dtype()));
    }
    return call.value(0);
  };
  return {build, Strides::Given, true, build};
}

const Rules &Rules::all() {
  static const Rules table = [] {
    Rules rules;
#define TENON_FAMILY(Name) add##Name##Rules(rules);
#include "frontend/aten/Families.def"
    return rules;
  }();
  return table;
}

std::optional<Rule> Rules::find(StringRef op) const {
  if (auto found = rules.find(op); found != rules.end())
    return found->second;
  if (!op.consume_front("aten."))
    return std::nullopt;
  StringRef name = op.split('.').first;
  StringRef overload = op.drop_front(name.size());
  auto ruleOf = [&](const llvm::Twine &base) -> const Rule * {
    auto found = rules.find(("aten." + base + overload).str());
    return found == rules.end() ? nullptr : &found->second;
  };
  if (name.consume_back("_copy")) {
    const Rule *view = ruleOf(name);
    return view && view->strides == Strides::View ? std::optional(copying(*view)) : std::nullopt;
  }
  const Rule *plain = name.consume_front("__i") ? ruleOf("__" + name)
                      : name.consume_back("_")  ? ruleOf(name)
                                                : nullptr;
  return plain ? std::optional(inPlace(*plain, name == "fill" || name == "zero")) : std::nullopt;
}

std::vector<StringRef> Rules::ops() const {
  std::vector<StringRef> names(rules.keys().begin(), rules.keys().end());
  llvm::sort(names);
  return names;
}

void Rules::add(StringRef ops, const Rule &rule) {
  for (StringRef op : llvm::split(ops, ' '))
    if (!rules.try_emplace(wholeName(op), rule).second)
      fail<InternalError>("{0} has two rules", op);
}

void Rules::addOnComplex(StringRef ops, const Build &build, std::optional<size_t> dtypePosition) {
  for (StringRef op : llvm::split(ops, ' ')) {
    Rule &rule = rules.try_emplace(wholeName(op), Rule{build}).first->second;
    rule.buildOnComplex = build;
    rule.dtypePosition = dtypePosition;
  }
}

Values apply(const Rule &rule, const Call &call) {
  if (hasComplex(call.arguments) ||
      (rule.dtypePosition && complexTypeAt(call, *rule.dtypePosition))) {
    if (rule.strides == Strides::View && !rule.needsLayouts)
      return applyPartwise(rule, call, {size_t{0}});
    check(bool(rule.buildOnComplex), "it is not supported on complex tensors");
    return rule.buildOnComplex(call);
  }
  Memory &memory = Memory::current();
  int64_t start = memory.tick();
  Values results = rule.build(call);
  if (memory.tracksLayouts && rule.strides != Strides::Contiguous &&
      rule.strides != Strides::Given && rule.strides != Strides::View)
    forEachTensor(results, [&](Alias &result) {
      if (result.storage->birth > start)
        result = Alias(result.read(), orderOfResult(rule.strides, call, result.shape()));
    });
  return results;
}

Value apply(StringRef op, Values arguments) {
  std::optional<Rule> rule = Rules::all().find(op);
  if (!rule)
    fail<InternalError>("{0} has no rule", op);
  return apply(*rule, {std::move(arguments)}).front();
}

} // namespace tenon::aten
