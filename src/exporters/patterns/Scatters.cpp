#include "exporters/patterns/Scatters.h"

#include "exporters/patterns/Scopes.h"

namespace tenon::exporters {

using mlir::Value;

/// The ops of `body` that depend on `seed`, which is one of its arguments.
static DenseSet<mlir::Operation *> dependentsOf(Value seed, mlir::Block &body) {
  DenseSet<mlir::Operation *> found;
  for (SmallVector<Value> open = {seed}; !open.empty();)
    for (mlir::Operation *user : open.pop_back_val().getUsers())
      if (mlir::Operation *op = body.findAncestorOpInBlock(*user); found.insert(op).second)
        llvm::append_range(open, op->getResults());
  return found;
}

std::optional<Scatter> matchScatter(UpdateOp op) {
  mlir::Block &body = op.getBody().front();
  Scatter scatter{op, cast<WriteOp>(body.back())};
  ArrayRef<Dim> index = scatter.write.getIndex();
  auto decidesPlace = [&](const DenseSet<mlir::Operation *> &ops) {
    return llvm::any_of(tokensIn(scatter.write->getOperands()),
                        [&](Value token) { return ops.contains(token.getDefiningOp()); });
  };
  for (mlir::Operation *user : body.getArgument(0).getUsers()) {
    auto load = dyn_cast<LoadOp>(user);
    if (!load || load.getIndex() != index)
      return std::nullopt;
    scatter.reads.push_back(load);
  }
  scatter.late = dependentsOf(body.getArgument(0), body);
  if (decidesPlace(scatter.late))
    return std::nullopt;

  scatter.pins.resize(index.size());
  for (auto [token, extent] : llvm::zip_equal(tokensIn(body.getArguments()), op.getSteps())) {
    Dim symbol = symbolOf(token);
    auto mentions = [&](Dim entry) { return entry.mentions(symbol); };
    size_t axis = llvm::find_if(index, mentions) - index.begin();
    DenseSet<mlir::Operation *> dependents = dependentsOf(token, body);
    if (llvm::count_if(index, mentions) == 1 && isDefinedOutside(index[axis] - symbol, op) &&
        !decidesPlace(dependents)) {
      scatter.pins[axis] = {symbol, extent, index[axis] - symbol};
      scatter.late.insert_range(dependents);
    } else {
      scatter.freeSymbols.push_back(symbol);
      scatter.freeExtents.push_back(extent);
    }
  }
  return scatter;
}

} // namespace tenon::exporters
