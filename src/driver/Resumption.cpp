#include "driver/Resumption.h"

#include "driver/Passes.h"

#include "llvm/Support/JSON.h"

namespace tenon {
namespace {

namespace json = llvm::json;

constexpr llvm::StringLiteral disabledKey = "disable";

/// Calls `visit(flag, pass, member)` for each member of `PassOptions`.
template <typename Visit> struct Visitor {
  Visit visit;
  StringRef pass;

  Visitor &readBy(StringRef name) {
    pass = name;
    return *this;
  }
  void add(StringRef flag, auto &member, const auto &...) { visit(flag, pass, member); }
};

template <typename Visit> void forEachOption(PassOptions &options, Visit visit) {
  Visitor<Visit> visitor{visit};
  options.declare(visitor);
}

template <typename T> bool isGiven(const T &member) { return member != T(); }

template <typename T> json::Value toJson(const T &member) {
  if constexpr (std::is_enum_v<T>)
    return static_cast<int64_t>(member);
  else
    return member;
}

template <typename T> void read(const json::Object &saved, StringRef key, T &member) {
  std::conditional_t<std::is_enum_v<T>, int64_t, T> value{};
  json::Path::Root root;
  if (const json::Value *found = saved.get(key)) {
    check(fromJSON(*found, value, root), "the snapshot has a wrong value for --{0}", key);
    member = static_cast<T>(value);
  }
}

bool hasRun(StringRef pass, size_t passesDone) {
  return llvm::any_of(allPasses().take_front(passesDone),
                      [&](const Pass &done) { return done.name == pass; });
}

[[noreturn]] void refuseAsLate(StringRef flag, const CompileOptions &options) {
  fail<UsageError>("--{0} applies before the phase '{1}' ends; give it with --compile-to", flag,
                   options.compileFrom);
}

} // namespace

void checkResumption(CompileOptions options) {
  if (!options.passes.carries.empty() || options.passes.lastLogits)
    fail<UsageError>("--carry and --last-logits apply at the import, which --compile-from skips; "
                     "give them with --compile-to");
  if (!(options.importing.shapes.empty() && options.importing.assumptions.empty() &&
        options.importing.outputs.empty() && options.reading.function.empty()))
    fail<UsageError>("--shape, --assume, --outputs and --function apply at the import, which "
                     "--compile-from skips; give them with --compile-to");
  size_t passesDone = passesIn(options.compileFrom, "--compile-from");
  forEachOption(options.passes, [&](StringRef flag, StringRef pass, const auto &member) {
    if (isGiven(member) && hasRun(pass, passesDone))
      refuseAsLate(flag, options);
  });
}

std::string saveOptions(CompileOptions options) {
  json::Object saved{{disabledKey, options.disabled}};
  forEachOption(options.passes, [&](StringRef flag, StringRef, const auto &member) {
    if (isGiven(member))
      saved[flag] = toJson(member);
  });
  return format("{0}", json::Value(std::move(saved)));
}

void resumeOptions(StringRef text, CompileOptions &options) {
  std::optional<json::Value> parsed = llvm::expectedToOptional(json::parse(text));
  const json::Object *saved = parsed ? parsed->getAsObject() : nullptr;
  if (!saved)
    fail("the snapshot's options are damaged");

  size_t passesDone = passesIn(options.compileFrom, "--compile-from");
  forEachOption(options.passes, [&](StringRef flag, StringRef, auto &member) {
    if (!isGiven(member))
      read(*saved, flag, member);
  });

  std::vector<std::string> disabledBefore;
  read(*saved, disabledKey, disabledBefore);
  for (const std::string &name : options.disabled)
    if (hasRun(name, passesDone) && !llvm::is_contained(disabledBefore, name))
      refuseAsLate("disable " + name, options);
  for (const std::string &name : disabledBefore)
    if (hasRun(name, passesDone) && options.isEnabled(name))
      options.disabled.push_back(name);
}

} // namespace tenon
