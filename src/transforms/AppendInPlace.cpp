#include "core/builder/Builder.h"
#include "core/ir/State.h"
#include "transforms/Appends.h"
#include "transforms/Passes.h"

#include "llvm/ADT/MapVector.h"

namespace tenon {
namespace {

/// Returns the new argument.
Buffer addBuffer(Builder &builder, mlir::func::FuncOp function, mlir::BlockArgument state,
                 int64_t axis, Dim length) {
  Dims shape(shapeOf(state));
  shape[axis] = Dim::fresh("capacity");
  builder.facts().declareInput(shape[axis]);
  mlir::NamedAttrList attributes(function.getArgAttrDict(state.getArgNumber()));
  attributes.append(builder.attribute(appendAxisAttribute, axis));
  attributes.append(builder.attribute(lengthAttribute, ArrayRef(length)));
  unsigned position = function.getNumArguments();
  (void)function.insertArgument(position, builder.type(shape, dtypeOf(state)),
                                attributes.getDictionary(builder.context()), state.getLoc());
  return {function.getArgument(position), axis, length};
}

/// `buffer` with the parts of `joint` after its first.
Tensor writeNewParts(Tensor buffer, Append::Joint joint) {
  int64_t axis = joint.op.getAxis();
  Dim start = shapeOf(joint.op.getParts().front())[axis];
  for (Tensor part : tensorsOf(joint.op.getParts().drop_front())) {
    Tensor target = slice(joint.view(buffer), axis, start, part.dim(axis));
    Axes all = llvm::to_vector<4>(llvm::seq(part.rank()));
    buffer = update(buffer, part.shape(), all, [&](Tensor, Index index) -> Write {
      return {placeOf(target, index).index, part.at(index)};
    });
    start = start + part.dim(axis);
  }
  return buffer;
}

void rewrite(Builder &builder, mlir::func::FuncOp function, mlir::OpOperand &returned,
             mlir::BlockArgument state, const Append &append) {
  Dim length = simplify(shapeOf(returned.get())[append.axis]);
  Buffer buffer = addBuffer(builder, function, state, append.axis, length);

  Tensor current = tensorOf(buffer.argument);
  llvm::MapVector<mlir::Operation *, Tensor> slices;
  for (Append::Joint joint : append.joints) {
    builder.moveBefore(joint.op);
    current = writeNewParts(current, joint);
    int64_t axis = joint.op.getAxis();
    slices.try_emplace(joint.op, slice(joint.view(current), axis, 0, shapeOf(joint.op)[axis]));
  }
  returned.set(valueOf(current));
  for (auto [op, value] : slices)
    builder.replace(op, value);
  function.setResultAttr(returned.getOperandNumber(), writesAttribute,
                         builder.ops().getI64IntegerAttr(buffer.argument.getArgNumber()));

  builder.moveBefore(&*llvm::find_if_not(function.front(), llvm::IsaPred<RequireOp>));
  Tensor old = slice(tensorOf(buffer.argument), append.axis, 0, shapeOf(state)[append.axis]);
  state.replaceAllUsesWith(valueOf(builder.refine(old, shapeOf(state))));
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
  }
  function.setType(
      builder.ops().getFunctionType(function.getArgumentTypes(), end->getOperandTypes()));
  removeDeadOps(function);
}

} // namespace tenon
