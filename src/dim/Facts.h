#pragma once

#include "dim/Condition.h"
#include "dim/Interval.h"

#include <memory>

namespace tenon {

/// No axis of a tensor is longer. Compiled code checks that on entry.
inline constexpr int64_t largestSize = int64_t{1} << 48;

enum class Proof : uint8_t { No, Yes, Unknown };

/// What is known about symbols at one place in a program. A scope is a copy: what it assumes
/// stays in it. Declarations hold wherever their symbol exists, so all copies share them.
class Facts {
public:
  Facts();

  /// Declare each symbol once, before its first use and in the order of the definitions.
  void declare(Dim symbol, std::optional<Dim> low = {}, std::optional<Dim> high = {});
  /// An axis of an input. All of those count as defined at once.
  void declareInput(Dim symbol);
  void declareSize(Dim symbol) { declare(symbol, 0, largestSize); }
  void declareIndex(Dim symbol, Dim extent) { declare(symbol, 0, extent - 1); }
  bool isInput(Dim symbol) const;

  /// Records `condition`, which must not be disproved. An equality replaces a symbol from now on.
  void assume(Condition condition);

  /// Sound, memoised, and of bounded effort.
  Proof prove(Condition condition) const;
  bool proves(Condition condition) const { return prove(condition) == Proof::Yes; }

  /// An expression with the same value wherever the facts hold.
  Dim simplify(Dim dim) const;
  Dims simplify(ArrayRef<Dim> dims) const;

  Interval range(Dim dim) const;

private:
  friend class Prover;

  struct Declaration {
    std::optional<Dim> low;
    std::optional<Dim> high;
    /// Later definitions have higher numbers.
    int64_t order = 0;
    bool isInput = false;
  };
  /// Replaces `from`, one term, wherever it divides a term.
  struct Rewrite {
    Dim from;
    Dim to;
  };
  struct Memo {
    DenseMap<Dim, Dim> simplified;
    DenseMap<Dim, bool> nonNegative;
    DenseMap<Dim, Interval> ranges;
  };

  Declaration declarationOf(Dim symbol) const;
  /// The `order` of the latest symbol in `dim`.
  int64_t latestIn(Dim dim) const;

  // Facts.cpp
  void assumeNonNegative(Dim dim);
  void boundOperands(Dim atom, Dim bound, bool isLower);
  void assumeZero(Dim dim);
  void assumeNonZero(Dim dim);
  std::optional<Rewrite> solve(Dim zero) const;
  void adopt(Rewrite rewrite);
  void forget() { memo = std::make_shared<Memo>(); }

  // Prover.cpp. These take simplified dims.
  bool isNonNegative(Dim dim) const;
  Proof proveZero(Dim dim) const;
  Proof proveBroadcast(Condition condition) const;
  Interval rangeOfAtom(Dim atom) const;

  // Simplifier.cpp
  Dim simplifyAtom(Dim atom) const;
  Dim simplifyQuotient(Dim atom) const;
  Dim simplifyExtreme(Dim atom) const;
  Dim simplifyBroadcast(Dim atom) const;

  std::shared_ptr<DenseMap<Dim, Declaration>> declarations;
  DenseMap<Dim, Interval> bounds;
  SmallVector<Rewrite, 0> rewrites;
  /// What neither a bound nor a rewrite can say. Comparisons here are with 0.
  SmallVector<Condition, 0> others;
  std::shared_ptr<Memo> memo;
};

} // namespace tenon
