/// Maps and reductions, as `linalg.generic`.

#include "exporters/linalg/Lowering.h"

#include "llvm/ADT/SetVector.h"

namespace tenon::linalg {
namespace {

/// Keeps the operands of one op within what a GPU can bind to a kernel.
constexpr size_t longestChain = 12;

bool isOnlyForOneMap(MapOp op) {
  if (op->use_empty() || !llvm::all_equal(op->getUsers()))
    return false;
  auto user = dyn_cast<MapOp>(*op->user_begin());
  // A scan reads past a conversion of its terms.
  return user && user->getBlock() == op->getBlock() &&
         (user.getFunction() != Function::Convert ||
          llvm::none_of(user->getUsers(), llvm::IsaPred<UpdateOp>));
}

/// The axes that a result of `shape` is stored with: all but those of size 1 that no operand has.
/// They keep the order of the operands that have them all, if those agree, so that the transposes
/// between two convolutions cancel.
Axes commonOrder(ArrayRef<View> views, ArrayRef<Dim> shape) {
  Axes plain = firstAxes(shape.size());
  llvm::erase_if(plain, [&](int64_t axis) {
    auto hasAxis = [&](const View &view) { return llvm::is_contained(view.axes, axis); };
    return shape[axis] == 1 && llvm::none_of(views, hasAxis);
  });
  SmallVector<Axes> orders;
  for (const View &view : views)
    if (view.axes.size() == plain.size() && !llvm::is_contained(view.axes, noAxis))
      orders.push_back(view.axes);
  return !orders.empty() && llvm::all_equal(orders) ? orders.front() : plain;
}

} // namespace

Value Lowering::apply(MapOp op, ArrayRef<Value> operands) {
  DType from = dtypeOf(op.getInputs().back());
  DType to = dtypeOf(op);
  code.location = op.getLoc();
  return applyFunction(code, types, op.getFunction(), operands, from, to);
}

void Lowering::lower(MapOp op) {
  if (isInScalarBody(op))
    return define(
        op, apply(op, llvm::map_to_vector(op.getInputs(), [&](Value x) { return element(x); })));
  SmallVector<MapOp> chain;
  for (Value input : op.getInputs())
    if (auto waiting = chains.find(input); waiting != chains.end()) {
      chain.append(waiting->second);
      chains.erase(waiting);
    }
  chain.push_back(op);
  if (chain.size() < longestChain && isOnlyForOneMap(op))
    chains[op] = std::move(chain);
  else
    lowerChain(chain);
}

void Lowering::lowerChain(ArrayRef<MapOp> chain) {
  llvm::SetVector<Value> leaves;
  for (MapOp op : chain)
    for (Value input : op.getInputs())
      if (values.contains(input))
        leaves.insert(input);
  MapOp last = chain.back();
  auto views = llvm::map_to_vector(leaves, [&](Value leaf) { return viewOf(leaf); });
  Axes order = commonOrder(views, shapeOf(last));
  for (View &view : views)
    for (int64_t &axis : view.axes)
      axis = axis == noAxis ? noAxis : llvm::find(order, axis) - order.begin();

  auto compute = [&](ValueRange elements) {
    DenseMap<Value, Value> scalars;
    for (auto [leaf, scalar] : llvm::zip_equal(leaves, elements))
      scalars[leaf] = scalar;
    for (MapOp op : chain) {
      Value result =
          apply(op, llvm::map_to_vector(op.getInputs(), [&](Value x) { return scalars.at(x); }));
      scalars[op] = result;
    }
    return scalars.at(last);
  };
  Dims shape = sourceShape(order, shapeOf(last));
  define(last, View{tensors.pointwise(shape, elementType(last), views, compute), order});
}

Value Lowering::identity(Function reduction, DType dtype) {
  return code.constant(types.scalar(identityOf(reduction, types.demoted(accumulatorOf(dtype)))));
}

Value Lowering::rounded(Value sums, ArrayRef<Dim> shape, DType dtype) {
  if (accumulatorOf(dtype) == dtype)
    return sums;
  return tensors.pointwise(
      shape, types.element(dtype), View{sums, firstAxes(shape.size())},
      [&](ValueRange x) { return convertScalar(code, types, x[0], accumulatorOf(dtype), dtype); });
}

void Lowering::lower(ReduceOp op) {
  if (lowerLongSum(op))
    return;
  Value input = op.getInput();
  // Each loop takes its length from an operand, so the input needs every axis.
  View view = viewOf(input);
  if (!isTensor(view.source) || view.axes != commonOrder(view, shapeOf(input)))
    view = {whole(input), firstAxes(shapeOf(input).size())};

  Axes kept, keptLoops;
  for (auto [loop, axis] : llvm::enumerate(view.axes))
    if (!llvm::is_contained(op.getAxes(), axis)) {
      kept.push_back(axis);
      keptLoops.push_back(loop);
    }
  Dims shape = sourceShape(kept, shapeOf(op));
  DType dtype = dtypeOf(op);
  DType wide = accumulatorOf(dtype);
  Value result = tensors.filled(shape, identity(op.getFunction(), dtype));
  if (!hasNoElements(shapeOf(input)))
    result = tensors.reduce(view.source, result, keptLoops, [&](Value term, Value total) {
      term = isHalf(dtype) ? convertScalar(code, types, term, dtype, wide) : term;
      return applyFunction(code, types, op.getFunction(), {term, total}, wide, wide);
    });
  define(op, View{rounded(result, shape, dtype), kept});
}

} // namespace tenon::linalg
