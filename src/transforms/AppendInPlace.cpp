#include "core/builder/Builder.h"
#include "core/ir/State.h"
#include "transforms/Appends.h"
#include "transforms/Branches.h"
#include "transforms/Passes.h"

#include "llvm/ADT/MapVector.h"

namespace tenon {
namespace {

/// Returns the new argument. `kept` is the length of the state after the call.
Tensor addBuffer(Builder &builder, mlir::func::FuncOp function, mlir::BlockArgument state,
                 const Append &append, Dim kept) {
  Dims shape(shapeOf(state));
  shape[append.axis] = Dim::fresh("capacity");
  builder.facts().declareInput(shape[append.axis]);
  mlir::NamedAttrList attributes(function.getArgAttrDict(state.getArgNumber()));
  attributes.append(builder.attribute(appendAxisAttribute, append.axis));
  attributes.append(builder.attribute(lengthAttribute, ArrayRef(append.length)));
  if (!proves(eq(kept, append.length)))
    attributes.append(builder.attribute(keptAttribute, ArrayRef(kept)));
  if (append.overwrite)
    attributes.append(overwritesAttribute, builder.ops().getUnitAttr());
  unsigned position = function.getNumArguments();
  (void)function.insertArgument(position, builder.type(shape, dtypeOf(state)),
                                attributes.getDictionary(builder.context()), state.getLoc());
  return tensorOf(function.getArgument(position));
}

/// `buffer` with `part` from `start` on, along `axis` of its `view`.
Tensor write(Tensor buffer, function_ref<Tensor(Tensor)> view, int64_t axis, Dim start,
             Tensor part) {
  Tensor target = slice(view(buffer), axis, start, part.dim(axis));
  Axes all = llvm::to_vector<4>(llvm::seq(part.rank()));
  return update(buffer, part.shape(), all, [&](Tensor, Index index) -> Write {
    return {placeOf(target, index).index, part.at(index)};
  });
}

/// Replaces each joint by writes of its new parts to `buffer`, and a slice of that.
Tensor writeJoints(Builder &builder, Tensor buffer, const Append &append) {
  llvm::MapVector<mlir::Operation *, Tensor> slices;
  for (Append::Joint joint : append.joints) {
    builder.moveBefore(joint.op);
    int64_t axis = joint.op.getAxis();
    Dim start = joint.start;
    for (Tensor part : tensorsOf(joint.op.getParts().drop_front())) {
      buffer = write(buffer, joint.view, axis, start, part);
      start = start + part.dim(axis);
    }
    Dim dropped = joint.start - shapeOf(joint.op.getParts().front())[axis];
    slices.try_emplace(joint.op, slice(joint.view(buffer), axis, dropped, shapeOf(joint.op)[axis]));
  }
  for (auto [op, value] : slices)
    builder.replace(op, value);
  return buffer;
}

/// Makes `op` work on `buffer`, and gives its users the part that is filled.
Tensor retarget(Builder &builder, UpdateOp op, Tensor buffer, int64_t axis) {
  Dims shape(shapeOf(op));
  auto uses = llvm::to_vector(llvm::make_pointer_range(op->getUses()));
  op.getTargetMutable().set(valueOf(buffer));
  op->getResult(0).setType(valueOf(buffer).getType());
  op.getBody().getArgument(0).setType(valueOf(buffer).getType());
  builder.linkSymbols(op);
  builder.moveBefore(op->getNextNode());
  Tensor filled = builder.refine(slice(tensorOf(op), axis, 0, shape[axis]), shape);
  for (mlir::OpOperand *use : uses)
    use->set(valueOf(filled));
  return tensorOf(op);
}

/// Makes `buffer`, the last argument, stand for `state`.
void adopt(Builder &builder, mlir::func::FuncOp function, mlir::OpOperand &returned,
           mlir::BlockArgument state, Tensor buffer, int64_t axis) {
  function.setResultAttr(returned.getOperandNumber(), writesAttribute,
                         builder.ops().getI64IntegerAttr(function.getNumArguments() - 1));
  builder.moveBefore(&*llvm::find_if_not(function.front(), llvm::IsaPred<RequireOp>));
  Tensor old = slice(buffer, axis, 0, shapeOf(state)[axis]);
  state.replaceAllUsesWith(valueOf(builder.refine(old, shapeOf(state))));
}

void rewrite(Builder &builder, mlir::func::FuncOp function, mlir::OpOperand &returned,
             mlir::BlockArgument state, const Append &append) {
  Dim kept = simplify(shapeOf(returned.get())[append.axis]);
  Tensor buffer = addBuffer(builder, function, state, append, kept);
  Tensor filled = writeJoints(builder, buffer, append);
  if (append.overwrite)
    filled = retarget(builder, append.overwrite, filled, append.axis);
  returned.set(valueOf(filled));
  adopt(builder, function, returned, state, buffer, append.axis);
}

/// A branch that does not append starts the cache again, as in a merged decoder. It writes after
/// the old positions too, and then those are dropped.
void rewriteBranches(Builder &builder, mlir::func::FuncOp function, mlir::OpOperand &returned,
                     mlir::BlockArgument state, const BranchedAppend &found) {
  mlir::OpResult result = found.result;
  const Append &append = found.any();
  int64_t axis = append.axis;
  Dims shape(shapeOf(result)), empty{0, shape[axis]};
  Tensor buffer = addBuffer(builder, function, state, append, shape[axis]);
  std::array<mlir::Value, 2> buffers;
  for (auto [branch, own, filled] :
       llvm::zip_equal(result.getOwner()->getRegions(), found.appends, buffers)) {
    mlir::OpOperand &yielded =
        branch.front().getTerminator()->getOpOperand(result.getResultNumber());
    builder.moveBefore(yielded.getOwner());
    filled = valueOf(
        own ? writeJoints(builder, buffer, *own)
            : write(buffer, std::identity(), axis, shapeOf(state)[axis], tensorOf(yielded.get())));
    // The old result stays, without elements, to tell its length.
    builder.moveBefore(yielded.getOwner());
    Dims ownShape{0, shapeOf(yielded.get())[axis]};
    yielded.set(valueOf(builder.refine(full(ownShape, 0, dtypeOf(result)), ownShape)));
  }

  unsigned number = result.getResultNumber();
  mlir::OpResult filled = addBranchResult(result.getOwner(), valueOf(buffer).getType(), buffers);
  result = filled.getOwner()->getResult(number);
  builder.moveBefore(result.getOwner()->getNextNode());
  Tensor window = slice(tensorOf(filled), axis, append.length - shape[axis], shape[axis]);
  result.replaceAllUsesWith(valueOf(builder.refine(window, shape)));
  result.setType(builder.type(empty, dtypeOf(result)));
  returned.set(filled);
  adopt(builder, function, returned, state, buffer, axis);
}

} // namespace

void appendInPlace(mlir::func::FuncOp function) {
  if (llvm::none_of(function.getArguments(), isCarried))
    return;
  Builder builder(function, nullptr);
  mlir::Operation *end = function.front().getTerminator();
  for (mlir::OpOperand &returned : end->getOpOperands()) {
    std::optional<int64_t> target = writtenBy(function, returned.getOperandNumber());
    if (!target || !isCarried(function.getArgument(*target)))
      continue;
    mlir::BlockArgument state = function.getArgument(*target);
    builder.moveBefore(end);
    if (std::optional<Append> append = findAppend(state, returned.get()))
      rewrite(builder, function, returned, state, *append);
    else if (std::optional<BranchedAppend> found = findBranchedAppend(state, returned.get()))
      rewriteBranches(builder, function, returned, state, *found);
  }
  function.setType(
      builder.ops().getFunctionType(function.getArgumentTypes(), end->getOperandTypes()));
  removeDeadOps(function);
}

} // namespace tenon
