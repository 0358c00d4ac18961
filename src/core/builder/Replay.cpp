/// Builds a scalar body again at another index. Going through the builder gives the symbols that
/// the body defines new names, and folds what the new index decides.

#include "core/builder/Replay.h"

#include "core/builder/Carry.h"

#include "llvm/ADT/TypeSwitch.h"

namespace tenon {
namespace {

class Replay {
public:
  Tensors run(mlir::Region &region, ArrayRef<Tensor> tensors, Index index) {
    for (auto [argument, tensor] : llvm::zip_equal(tensorsIn(region.getArguments()), tensors))
      values[argument] = tensor;
    for (auto [symbol, position] : llvm::zip_equal(symbolsIn(region.getArguments()), index))
      symbols[symbol] = position;
    for (mlir::Operation &op : region.front().without_terminator()) {
      Builder::current().setLocation(op.getLoc());
      Tensors results = build(&op);
      for (auto [result, tensor] : llvm::zip_equal(tensorsIn(op.getResults()), results))
        values[result] = tensor;
    }
    return mapped(yieldedBy(region));
  }

  Dim mapped(Dim dim) const { return substitute(dim, symbols); }
  Dims mapped(ArrayRef<Dim> dims) const {
    return llvm::map_to_vector<4>(dims, [&](Dim dim) { return mapped(dim); });
  }
  Tensors mapped(mlir::ValueRange range) const {
    return llvm::map_to_vector<4>(range,
                                  [&](mlir::Value x) { return values.lookup_or(x, tensorOf(x)); });
  }

private:
  Tensors build(mlir::Operation *op) {
    Tensors operands = mapped(tensorsIn(op->getOperands()));
    return llvm::TypeSwitch<mlir::Operation *, Tensors>(op)
        .Case([&](ConstantOp op) { return Tensors{constant(constantOf(op).value_or(Array()))}; })
        .Case([&](FromDimsOp op) {
          return Tensors{tensorOfDims(mapped(op.getValues()), {}, dtypeOf(op))};
        })
        .Case([&](MapOp op) { return Tensors{op.buildOn(operands)}; })
        .Case([&](LoadOp op) { return Tensors{operands[0].at(mapped(op.getIndex()))}; })
        .Case([&](BindOp op) {
          Dim value = bind(operands[0]);
          symbols[symbolOf(op)] = value;
          return Tensors();
        })
        .Case([&](RequireOp op) {
          auto [relation, left, right] = op.getCondition();
          Message message = op.getMessage();
          message.values = mapped(message.values);
          require({relation, mapped(left), mapped(right)}, message);
          return Tensors();
        })
        .Case([&](IfOp op) {
          return ifElse(
              operands[0], [&] { return run(op.getThen(), {}, {}); },
              [&] { return run(op.getOtherwise(), {}, {}); });
        })
        .Case([&](FoldOp op) {
          return fold(mapped(op.getExtents()[0]), operands, [&](Dim k, ArrayRef<Tensor> carried) {
            return run(op.getBody(), carried, k);
          });
        })
        .Case([&](DotOp op) {
          return Tensors{dot(op.getSpec(), mapped(op.getExtents()),
                             [&](Index k) { return run(op.getBody(), {}, k); })};
        })
        .Default([](mlir::Operation *op) -> Tensors {
          fail<InternalError>("{0} is in a scalar body", op->getName());
        });
  }

  DenseMap<mlir::Value, Tensor> values;
  Substitution symbols;
};

} // namespace

Tensor GenerateOp::buildElement(Index index) { return Replay().run(getBody(), {}, index).front(); }

Write buildWrite(UpdateOp update, Index index) {
  Replay replay;
  replay.run(update.getBody(), tensorOf(update.getTarget()), index);
  auto write = cast<WriteOp>(update.getBody().front().back());
  return {replay.mapped(write.getIndex()),
          replay.mapped(mlir::ValueRange(write.getValue())).front()};
}

} // namespace tenon
