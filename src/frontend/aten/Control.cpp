#include "frontend/aten/Control.h"

#include "frontend/aten/memory/Views.h"
#include "frontend/ops/Loop.h"
#include "frontend/ops/Shapes.h"

namespace tenon::aten {
namespace {

using Storages = SmallVector<std::shared_ptr<Storage>>;

/// A loop that cannot stay one, as when it fills a list, is unrolled up to this many steps.
constexpr int64_t mostUnrolledSteps = 1024;

constexpr llvm::StringLiteral passedThrough =
    "it passes through a branch or a loop that may hand on a view";

/// A region has turned out to need more values than it was begun with.
struct BuildAgain : std::exception {};

bool isCarried(const Value &value) { return value.isTensor() || value.isNumber(); }

/// Calls `visit` on each pair of values that are no lists, after checking that they are alike.
void zipLeaves(ArrayRef<Value> a, ArrayRef<Value> b,
               function_ref<void(const Value &, const Value &)> visit) {
  check(a.size() == b.size(), "one path gives {0} values, and another {1}", a.size(), b.size());
  for (auto [x, y] : llvm::zip(a, b)) {
    check(x.kind() == y.kind() && (isCarried(x) || x.isList() || x.isComplex() || x == y),
          "one path gives {0}, and another {1}", x, y);
    if (x.isList())
      zipLeaves(x.list().items, y.list().items, visit);
    else if (x.isComplex())
      zipLeaves(x.parts(), y.parts(), visit);
    else if (isCarried(x))
      visit(x, y);
  }
}

Values leavesOf(ArrayRef<Value> values) {
  Values leaves;
  zipLeaves(values, values, [&](const Value &leaf, const Value &) { leaves.push_back(leaf); });
  return leaves;
}

/// `like` with the next of `leaves` in place of each of its own.
Values withLeaves(ArrayRef<Value> like, ArrayRef<Value> &leaves) {
  Values values;
  for (const Value &value : like) {
    if (value.isComplex()) {
      Values parts = withLeaves(value.parts(), leaves);
      values.push_back(Value::ofComplex(parts[0], parts[1]));
    } else {
      values.push_back(value.isList()     ? Value::ofList(withLeaves(value.list().items, leaves))
                       : isCarried(value) ? leaves.consume_front()
                                          : value);
    }
  }
  return values;
}

/// Returns whether any storage was new.
bool addWritten(Storages &storages, const Journal &journal) {
  size_t count = storages.size();
  for (const Journal::Entry &entry : journal.entries)
    if (!llvm::is_contained(storages, entry.storage))
      storages.push_back(entry.storage);
  return storages.size() > count;
}

/// Whether `value` is no tensor, or is contiguous and all of its storage.
bool isPlain(const Value &value) {
  if (!value.isTensor())
    return true;
  const Alias &x = value.alias();
  return x.layout && x.isRearrangement() &&
         x.layout->isDense(x.shape(), axisRange(0, x.rank())) == Dim(1);
}

Value valueLike(const Value &like, Tensor tensor, bool isContiguous) {
  if (!like.isTensor())
    return Value::ofElement(tensor);
  return isContiguous ? Value(tensor) : Alias(tensor, std::nullopt);
}

/// What one branch has given.
struct Path {
  Values values;
  Values leaves;
};

/// Ties the results of a branch to the memory that `path` hands on where `isTaken`.
void linkResults(ArrayRef<Value> results, const Path &path, Tensor isTaken, int64_t start,
                 ArrayRef<Value> outerViews) {
  for (auto [position, result, given] : llvm::enumerate(results, path.leaves)) {
    if (!result.isTensor() || result == given)
      continue;
    const Alias &source = given.alias();
    Storage &storage = *result.alias().storage;
    if (llvm::is_contained(outerViews, given) && source.shape() == result.alias().shape())
      storage.sharesIf(source, isTaken);
    else
      for (const Alias &outer : source.sourcesBefore(start))
        storage.mayShare(outer, passedThrough);
    for (size_t earlier : llvm::seq(position))
      if (source.storage->birth > start && results[earlier].isTensor() &&
          path.leaves[earlier].alias().storage == source.storage)
        storage.mayShare(results[earlier].alias(), passedThrough);
  }
}

Values buildBranches(Dim truth, function_ref<Values(bool isThen)> body, Storages &written) {
  int64_t start = Memory::current().tick();
  Path paths[2];
  bool isContiguous = true;
  auto build = [&](bool isThen) {
    Journal journal;
    Path &path = paths[!isThen];
    path.values = body(isThen);
    if (addWritten(written, journal) && !isThen)
      throw BuildAgain();
    zipLeaves(paths[0].values, path.values, [](const Value &, const Value &) {});
    path.leaves = leavesOf(path.values);
    isContiguous = isContiguous && llvm::all_of(path.leaves, isPlain);
    Tensors tensors = llvm::map_to_vector<4>(path.leaves, [](auto &leaf) { return leaf.tensor(); });
    for (const auto &storage : written)
      tensors.push_back(storage->value);
    return tensors;
  };
  Tensor condition = holds(ge(truth, 1));
  Tensors tensors = ifElse(condition, [&] { return build(true); }, [&] { return build(false); });

  for (auto [storage, value] : llvm::zip(written, ArrayRef(tensors).take_back(written.size())))
    storage->assign(withShape(value, storage->value.shape()));
  Values leaves;
  Values outerViews;
  for (auto [a, b, tensor] : llvm::zip(paths[0].leaves, paths[1].leaves, tensors)) {
    leaves.push_back(a == b ? a : valueLike(a, tensor, isContiguous));
    for (const Value &given : {a, b})
      if (given.isTensor() && given.alias().birth < start)
        outerViews.push_back(given);
  }
  if (Memory::current().tracksLayouts) {
    linkResults(leaves, paths[0], condition, start, outerViews);
    linkResults(leaves, paths[1], ~condition, start, outerViews);
  }
  ArrayRef<Value> remaining = leaves;
  return withLeaves(paths[0].values, remaining);
}

/// Builds a loop, supposing at first that its body changes nothing, and again for each surprise.
class LoopBuilder {
public:
  LoopBuilder(ArrayRef<Value> initial, LoopBody body) : initial(initial), body(body) {
    for (const Value &leaf : leavesOf(initial))
      slots.push_back({leaf, leaf.isTensor() ? leaf.tensor() : Tensor(), false, isPlain(leaf)});
  }

  Values build(Dim limit, Dim starts) {
    Loop description{limit, holds(ge(starts, 1))};
    for (const Slot &slot : slots)
      if (slot.changes)
        description.initial.push_back(slot.start ? slot.start : slot.first.tensor());
    for (const auto &storage : written)
      description.initial.push_back(storage->value);
    return enter(runLoop(description, [&](Dim step, ArrayRef<tenon::Value> carried) {
                   return takeStep(step, carried);
                 }).carried);
  }

private:
  struct Slot {
    Value first;
    /// What a tensor holds before the loop, which its body may put in doubt.
    Tensor start;
    bool changes;
    bool isContiguous;
    /// The tensors from outside the loop whose memory a step may hand on here.
    std::vector<Alias> sources;
    /// The earlier slots that a step may give the same new memory.
    SmallVector<size_t> twins;
  };

  /// Gives the storages their part of `carried`, and returns the loop's own values.
  Values enter(ArrayRef<tenon::Value> carried) {
    for (auto [storage, value] : llvm::zip(written, carried.take_back(written.size())))
      storage->assign(withShape(value.tensor, storage->value.shape()));
    Values leaves;
    for (const Slot &slot : slots) {
      leaves.push_back(
          slot.changes ? valueLike(slot.first, carried.consume_front().tensor, slot.isContiguous)
                       : slot.first);
      if (!slot.changes || !slot.first.isTensor())
        continue;
      Storage &storage = *leaves.back().alias().storage;
      storage.mayShare(slot.first.alias(), passedThrough);
      for (const Alias &source : slot.sources)
        storage.mayShare(source, passedThrough);
      for (size_t twin : slot.twins)
        storage.mayShare(leaves[twin].alias(), passedThrough);
    }
    ArrayRef<Value> remaining = leaves;
    return withLeaves(initial, remaining);
  }

  /// Notes what a step hands on in each slot. Returns whether any of it is news.
  bool observe(ArrayRef<Value> leaves, int64_t start) {
    bool isNews = false;
    for (auto [position, slot, leaf] : llvm::enumerate(slots, leaves)) {
      if (!slot.changes && leaf == slot.first)
        continue;
      isNews |= !std::exchange(slot.changes, true);
      if (!leaf.isTensor() || !Memory::current().tracksLayouts)
        continue;
      if (!isPlain(leaf))
        isNews |= std::exchange(slot.isContiguous, false);
      const Alias &given = leaf.alias();
      for (const Alias &source : given.sourcesBefore(start)) {
        auto isSame = [&](const Alias &known) { return known.storage == source.storage; };
        if (!isSame(slot.first.alias()) && llvm::none_of(slot.sources, isSame)) {
          slot.sources.push_back(source);
          isNews = true;
        }
      }
      for (size_t earlier : llvm::seq(position))
        if (leaves[earlier].isTensor() && leaves[earlier].alias().storage == given.storage &&
            !llvm::is_contained(slot.twins, earlier)) {
          slot.twins.push_back(earlier);
          isNews = true;
        }
    }
    return isNews;
  }

  Iteration takeStep(Dim step, ArrayRef<tenon::Value> carried) {
    Journal journal;
    Values given = body(step, enter(carried));
    check(!given.empty(), "its body gives no condition");
    ArrayRef<Value> next = ArrayRef<Value>(given).drop_front();
    zipLeaves(initial, next, [](const Value &, const Value &) {});
    Values leaves = leavesOf(next);
    bool writesMore = addWritten(written, journal);
    if (observe(leaves, journal.start) || writesMore || journal.raisesDoubt)
      throw BuildAgain();

    Iteration iteration{{}, {}, holds(ge(given.front().dim(), 1))};
    for (auto [slot, leaf] : llvm::zip(slots, leaves))
      if (slot.changes)
        iteration.carried.push_back(leaf.tensor());
    for (const auto &storage : written)
      iteration.carried.push_back(storage->value);
    return iteration;
  }

  ArrayRef<Value> initial;
  LoopBody body;
  std::vector<Slot> slots;
  Storages written;
};

Values unroll(int64_t count, Dim proceeds, Values values, LoopBody body) {
  for (int64_t step = 0; step < count && !proves(le(proceeds, 0)); ++step) {
    check(proves(ge(proceeds, 1)), "it can neither stay a loop nor be unrolled");
    values = body(step, values);
    check(!values.empty(), "its body gives no condition");
    proceeds = values.front().dim();
    values.erase(values.begin());
  }
  return values;
}

} // namespace

Values branchOn(Dim truth, function_ref<Values()> then, function_ref<Values()> otherwise) {
  if (Proof proof = prove(ge(truth, 1)); proof != Proof::Unknown)
    return proof == Proof::Yes ? then() : otherwise();
  bool isInThen = false;
  auto body = [&](bool isThen) {
    isInThen = isThen;
    return isThen ? then() : otherwise();
  };
  for (Storages written;;) {
    try {
      return buildBranches(truth, body, written);
    } catch (const BuildAgain &) {
      continue;
    } catch (const Raised &raised) {
      require(isInThen ? le(truth, 0) : ge(truth, 1), "{}", StringRef(raised.what()));
      return body(!isInThen);
    }
  }
}

Values loop(Dim limit, Dim starts, ArrayRef<Value> initial, LoopBody body) {
  if (proves(le(min(limit, starts), 0)))
    return initial;
  for (LoopBuilder builder(initial, body);;) {
    try {
      return builder.build(limit, starts);
    } catch (const BuildAgain &) {
      continue;
    } catch (const Error &) {
      if (limit.constant().value_or(INT64_MAX) > mostUnrolledSteps)
        throw;
      return unroll(limit.offset(), starts, initial, body);
    }
  }
}

} // namespace tenon::aten
