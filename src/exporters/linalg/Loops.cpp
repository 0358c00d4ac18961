/// `tn.while`. One that only counts, as a recurrent layer's does, becomes an `scf.for`, whose
/// counter is a scalar that no device has to hand back.

#include "exporters/linalg/Lowering.h"
#include "exporters/patterns/Counters.h"

namespace tenon::linalg {

void Lowering::lowerCounted(WhileOp op, size_t counter, Dim limit) {
  mlir::Block &body = op.getBody().front();
  Value count = code.select(element(op.getInitial().front()), dims(max(limit, 1)), code.index(0));
  SmallVector<size_t> changing;
  Values initial;
  for (size_t position : llvm::seq<size_t>(1, op.getInitial().size()))
    if (position != counter && (!isInvariant(op, position) ||
                                op.getInitial()[position].getType() != op.getType(position))) {
      changing.push_back(position);
      initial.push_back(
          tensors.cast(whole(op.getInitial()[position]), shapeOf(op.getResult(position))));
    }

  auto defineState = [&](ValueRange cores, bool goesOn, Value step, ValueRange carried) {
    define(cores[0], code.constant(code.getBoolAttr(goesOn)));
    for (size_t position : llvm::seq<size_t>(1, op.getInitial().size()))
      define(cores[position], viewOf(op.getInitial()[position]));
    define(cores[counter], code.arith("index_cast", step, types.element(DType::I64)));
    for (auto [position, value] : llvm::zip_equal(changing, carried))
      define(cores[position], value);
    defineSymbols(cores);
  };
  Values results = code.loop(count, initial, [&](ValueRange now) {
    defineState(body.getArguments(), true, now.front(), now.drop_front());
    if (!lowerOps(body.without_terminator()))
      return Values(now.drop_front());
    Values next;
    for (auto [position, like] : llvm::zip_equal(changing, initial))
      next.push_back(tensors.cast(whole(yieldedBy(op.getBody())[position]), like.getType()));
    return next;
  });
  defineState(op.getResults(), false, count, results);
}

void Lowering::lower(WhileOp op) {
  if (std::optional<Counter> counter = matchCounter(op))
    return lowerCounted(op, counter->position, counter->limit);

  // The condition is carried as a scalar.
  Values initial = {element(op.getInitial().front())};
  for (auto [core, result] : llvm::drop_begin(llvm::zip(op.getInitial(), op.getResults())))
    initial.push_back(tensors.cast(whole(core), shapeOf(result)));
  auto body = [&](ValueRange carried) {
    defineAll(op.getBody().getArguments(), carried);
    return lowerBlock(op.getBody().front(), carried.getTypes());
  };
  defineAll(op.getResults(),
            code.repeatWhile(initial, [](ValueRange carried) { return carried.front(); }, body));
}

} // namespace tenon::linalg
