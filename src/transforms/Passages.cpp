#include "transforms/Passages.h"

#include "core/ir/State.h"
#include "transforms/Traversal.h"

namespace tenon {
namespace {

/// The tensors whose elements `value` takes over without computing with them.
SmallVector<mlir::Value, 2> sourcesOf(mlir::OpResult value) {
  mlir::Operation *op = value.getOwner();
  if (auto branches = dyn_cast<IfOp>(op))
    return {yieldedBy(branches.getThen())[value.getResultNumber()],
            yieldedBy(branches.getOtherwise())[value.getResultNumber()]};
  auto update = dyn_cast<UpdateOp>(op);
  if (cutsOrJoins(op) || (update && update.getBody().getArgument(0).use_empty()))
    return llvm::to_vector<2>(tensorsIn(op->getOperands()));
  return {};
}

bool isMultiplied(mlir::Value value) {
  return llvm::any_of(value.getUses(), [](mlir::OpOperand &use) {
    mlir::Operation *user = use.getOwner();
    return has<traits::View>(user) ? isMultiplied(user->getResult(0))
                                   : isa<MatmulOp>(user) && use.getOperandNumber() == 1;
  });
}

/// Whether the last loop of `op` runs along the whole last axis, and moves along no other.
bool writesWholeRuns(UpdateOp op) {
  mlir::Block &body = op.getBody().front();
  auto write = cast<WriteOp>(body.back());
  if (op.getSteps().take_back() != shapeOf(op).take_back() ||
      write.getIndex().back() != symbolOf(body.getArguments().back()))
    return false;
  DenseSet<mlir::Value> moving = {body.getArguments().back()};
  auto isMoving = [&](mlir::Value x) { return moving.contains(x); };
  for (mlir::Operation &outer : body.without_terminator())
    outer.walk([&](mlir::Operation *inner) {
      if (llvm::any_of(inner->getOperands(), isMoving))
        moving.insert_range(outer.getResults());
    });
  return llvm::none_of(write.getSymbols(), [&](mlir::Value token) {
    return isMoving(token) && llvm::any_of(write.getIndex().drop_back(), [&](Dim position) {
             return llvm::is_contained(position.symbols(), symbolOf(token));
           });
  });
}

bool keepsRuns(mlir::Operation *op) {
  if (auto transposition = dyn_cast<TransposeOp>(op))
    return transposition.getPermutation().back() == std::ssize(shapeOf(transposition)) - 1;
  if (auto part = dyn_cast<SliceOp>(op))
    return part.getSteps().back() == 1;
  auto update = dyn_cast<UpdateOp>(op);
  return !update || writesWholeRuns(update);
}

} // namespace

mlir::Value Passage::next() const {
  return result ? yieldedBy(mlir::func::FuncOp(function).getBody())[*result] : mlir::Value();
}

SmallVector<mlir::OpResult> Passage::route() const {
  SmallVector<mlir::OpResult> values;
  DenseSet<mlir::Value> seen;
  auto reaches = [&](auto &self, mlir::Value value) -> bool {
    auto made = dyn_cast<mlir::OpResult>(value);
    if (!made)
      return value == argument;
    if (seen.insert(made).second &&
        llvm::count_if(sourcesOf(made), [&](mlir::Value x) { return self(self, x); }))
      values.push_back(made);
    return llvm::is_contained(values, made);
  };
  if (argument && result)
    reaches(reaches, next());
  return values;
}

bool Passage::isCache() const {
  if (!argument || accumulatorOf(dtypeOf(argument)) != DType::F32 || shapeOf(argument).size() < 3)
    return false;
  auto grows = [](mlir::OpResult value) {
    auto joint = dyn_cast<ConcatOp>(value.getOwner());
    return joint && !shapeOf(joint.getParts().front())[joint.getAxis()].constant();
  };
  bool isKept = !result || lookThrough<traits::Aliases>(next()) == argument;
  return llvm::any_of(route(), grows) || (isKept && isMultiplied(argument));
}

bool Passage::keepsLastAxis(Dim length) const {
  auto hasLength = [&](mlir::Value x) { return !x || shapeOf(x).take_back() == ArrayRef(length); };
  return hasLength(argument) && hasLength(next()) &&
         llvm::all_of(route(), [&](mlir::OpResult value) {
           return hasLength(value) && llvm::all_of(sourcesOf(value), hasLength) &&
                  keepsRuns(value.getOwner());
         });
}

llvm::MapVector<StringRef, SmallVector<Passage, 1>>
passagesOf(ArrayRef<mlir::func::FuncOp> entries) {
  llvm::MapVector<StringRef, SmallVector<Passage, 1>> states;
  for (mlir::func::FuncOp function : entries) {
    auto passageOf = [&](StringRef name) -> Passage & {
      SmallVector<Passage, 1> &all = states[name];
      return !all.empty() && all.back().function == function ? all.back()
                                                             : all.emplace_back(function);
    };
    for (mlir::BlockArgument argument : function.getArguments())
      if (isCarried(argument))
        passageOf(
            function.getArgAttrOfType<mlir::StringAttr>(argument.getArgNumber(), nameAttribute))
            .argument = argument;
    for (unsigned position : llvm::seq(function.getNumResults()))
      if (auto name = function.getResultAttrOfType<mlir::StringAttr>(position, carriedAttribute))
        passageOf(name).result = position;
  }
  return states;
}

} // namespace tenon
