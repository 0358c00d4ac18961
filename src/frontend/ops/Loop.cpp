#include "frontend/ops/Loop.h"

#include "frontend/ops/Control.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"
#include "frontend/scopes/Scopes.h"

#include "llvm/Support/SaveAndRestore.h"

namespace tenon {
namespace {

using Body = function_ref<Iteration(Dim, ArrayRef<Value>)>;

/// The steps that a loop of unknown length first makes room for. The room then doubles.
constexpr int64_t firstCapacity = 16;

/// What a loop carries: these three, the user's values, and then a store for each collected tensor.
enum Slot : uint8_t { RunsAgain, Proceeds, Step, FirstCarried };

struct Collected {
  DType dtype;
  Dims shape;
  /// Whether the shape is known outside the loop. The store is then a tensor, else a sequence.
  bool isFixed = false;
};

thread_local Dims openSteps;

Tensor isBelow(Tensor step, std::optional<Dim> limit) {
  return limit ? step < fromDim(*limit) : holds({});
}

/// Takes steps from `state` until one says to stop, or `limit` is reached.
Values takeSteps(Values state, std::optional<Dim> limit, size_t carriedCount, Body body) {
  state[RunsAgain] = state[Proceeds].tensor & isBelow(state[Step].tensor, limit);
  return repeat(state, [&](ArrayRef<Value> current) {
    Dim step = bindSize(current[Step].tensor);
    if (limit)
      require(lt(step, *limit), "step {} is beyond the loop's end", step);
    llvm::SaveAndRestore scope(openSteps, joined(openSteps, step));
    Iteration iteration = body(step, current.slice(FirstCarried, carriedCount));
    Tensor proceeds = iteration.proceeds ? iteration.proceeds : holds({});
    Tensor following = current[Step].tensor + 1;
    Values next{proceeds & isBelow(following, limit), proceeds, following};
    llvm::append_range(next, iteration.carried);
    for (auto [store, item] :
         llvm::zip(current.drop_front(FirstCarried + carriedCount), iteration.collected))
      next.push_back(store.sequence
                         ? Value(store.sequence->inserted(store.sequence->length(), item))
                         : Value(withSlice(store.tensor, step, item)));
    return next;
  });
}

/// Takes steps in runs, and makes the stores larger between them.
Values takeStepsGrowing(Values state, std::optional<Dim> limit, size_t carriedCount, Body body) {
  state[RunsAgain] = state[Proceeds].tensor & isBelow(state[Step].tensor, limit);
  return repeat(state, [&](ArrayRef<Value> current) {
    Dim capacity = 2 * bindSize(current[Step].tensor) + firstCapacity;
    if (limit)
      capacity = min(capacity, max(*limit, 0));
    Values grown = current;
    for (Value &store : llvm::drop_begin(grown, FirstCarried + carriedCount))
      if (store.tensor)
        store = padAxis(store.tensor, 0, 0, capacity - store.tensor.dim(0));
    Values next = takeSteps(grown, capacity, carriedCount, body);
    next[RunsAgain] = next[Proceeds].tensor & isBelow(next[Step].tensor, limit);
    return next;
  });
}

Tensor contentsOf(const Value &store, const Collected &type, Dim steps) {
  if (store.tensor)
    return slice(store.tensor, 0, 0, steps);
  Dims empty{0};
  for (Dim dim : type.shape)
    empty.push_back(dim.constant().value_or(0));
  return ifElse(
      holds(gt(store.sequence->length(), 0)),
      [&] { return Tensors{store.sequence->joined(0, /*isNewAxis=*/true)}; },
      [&] { return Tensors{full(empty, 0, type.dtype)}; })[0];
}

} // namespace

ArrayRef<Dim> enclosingSteps() { return openSteps; }

Iteration runLoop(const Loop &loop, Body body) {
  std::optional<Dim> limit = loop.limit;
  // Exporters write the largest integer for "no limit".
  if (limit && proves(gt(*limit, largestSize)))
    limit.reset();
  size_t carriedCount = loop.initial.size();
  Tensor starts = loop.starts ? loop.starts : holds({});
  Values state{starts, starts, fromDim(0)};
  llvm::append_range(state, loop.initial);

  SmallVector<Collected> types;
  bool mayStopEarly = false;
  auto observe = [&](Dim step, ArrayRef<Value> carried) {
    Iteration iteration = body(step, carried);
    mayStopEarly = iteration.proceeds && decide(iteration.proceeds) != true;
    types.clear();
    for (Tensor item : iteration.collected)
      types.push_back({item.dtype(), item.shape()});
    return iteration;
  };
  if (loop.collects)
    rehearse([&] { takeSteps(state, limit, carriedCount, observe); },
             [&] {
               for (Collected &type : types)
                 type.isFixed = llvm::all_of(type.shape, isVisible);
             });

  bool isCounted = limit && !mayStopEarly && decide(starts) == true;
  Dim capacity = isCounted ? simplify(max(*limit, 0)) : 0;
  for (Collected &type : types) {
    if (!type.isFixed) {
      state.push_back(Sequence(type.dtype, {}));
      continue;
    }
    // What the body requires of a size need not hold if the body never runs.
    for (Dim &dim : type.shape)
      dim = simplify(max(dim, 0));
    state.push_back(full(joined(capacity, type.shape), 0, type.dtype));
  }
  bool grows = !isCounted && llvm::any_of(types, [](auto &type) { return type.isFixed; });
  state = (grows ? takeStepsGrowing : takeSteps)(state, limit, carriedCount, body);

  ArrayRef<Value> results = ArrayRef<Value>(state).drop_front(FirstCarried);
  Iteration whole{results.take_front(carriedCount)};
  Dim steps = grows ? bindSize(state[Step].tensor) : capacity;
  for (auto [store, type] : llvm::zip(results.drop_front(carriedCount), types))
    whole.collected.push_back(contentsOf(store, type, steps));
  return whole;
}

} // namespace tenon
