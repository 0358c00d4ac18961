#pragma once

#include "support/LLVM.h"

#include "llvm/Support/CommandLine.h"

#include <deque>
#include <memory>
#include <vector>

namespace tenon {

/// Binds command-line flags to the members of an options struct, so that an option is declared in
/// one file. The members must outlive it.
class Flags {
public:
  /// `prefix` goes before each name.
  explicit Flags(StringRef prefix = "") : prefix(prefix) {}

  /// Names the pass that reads the next option. Only snapshots need to know.
  Flags &readBy(StringRef) { return *this; }

  /// `modifiers` are those of `llvm::cl`, such as `values`.
  template <typename T, typename... Modifiers>
  void add(StringRef name, T &member, StringRef help, const Modifiers &...modifiers) {
    bind<llvm::cl::opt<T, true>>(name, member, help, modifiers...);
  }

  /// A flag that may be repeated.
  template <typename... Modifiers>
  void add(StringRef name, std::vector<std::string> &member, StringRef help,
           const Modifiers &...modifiers) {
    bind<llvm::cl::list<std::string, std::vector<std::string>>>(name, member, help, modifiers...);
  }

  llvm::cl::OptionCategory category{"Tenon options"};

private:
  template <typename Flag, typename T, typename... Modifiers>
  void bind(StringRef name, T &member, StringRef help, const Modifiers &...modifiers) {
    flags.push_back(std::make_unique<Flag>(StringRef(names.emplace_back(prefix + name.str())),
                                           llvm::cl::location(member), llvm::cl::desc(help),
                                           llvm::cl::cat(category), modifiers...));
  }

  std::string prefix;
  /// A flag only refers to its name.
  std::deque<std::string> names;
  std::vector<std::unique_ptr<llvm::cl::Option>> flags;
};

} // namespace tenon
