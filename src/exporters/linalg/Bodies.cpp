/// `tn.generate`, and the ops that are lowered as one.

#include "exporters/linalg/Lowering.h"

namespace tenon::linalg {

void Lowering::lowerAs(mlir::Operation *op, function_ref<Tensor()> build) {
  mlir::Operation *previous = op->getPrevNode();
  builder.moveBefore(op);
  Value result = valueOf(build());
  lowerOps(
      {previous ? std::next(previous->getIterator()) : op->getBlock()->begin(), op->getIterator()});
  define(op->getResult(0), viewOf(result));
}

void Lowering::lowerByElements(mlir::Operation *op) {
  lowerAs(op, [&] {
    return generateUnchecked(shapeOf(op->getResult(0)), [&](Index index) {
      return cast<ElementSource>(op).buildElement(index);
    });
  });
}

/// What `load` reads at each index of `op`, if an indexing map can say it.
std::optional<View> Lowering::directView(LoadOp load, GenerateOp op) const {
  if (!values.contains(load.getInput()))
    return std::nullopt;
  Dims position = symbolsIn(op.getBody().getArguments());
  View view = viewOf(load.getInput());
  for (int64_t &axis : view.axes) {
    if (axis == noAxis)
      continue;
    Dim index = load.getIndex()[axis];
    Dim size = shapeOf(load.getInput())[axis];
    int64_t loop = llvm::find(position, index) - position.begin();
    if (size == 1 && index == 0)
      axis = noAxis;
    else if (loop < std::ssize(position) && size == shapeOf(op)[loop])
      axis = loop;
    else
      return std::nullopt;
  }
  return view;
}

void Lowering::lower(GenerateOp op) {
  mlir::Block &body = op.getBody().front();
  ArrayRef<Dim> shape = shapeOf(op);
  Values given;
  SmallVector<View> inputs;
  for (mlir::Operation &inner : body) {
    std::optional<View> view;
    if (auto load = dyn_cast<LoadOp>(inner))
      view = directView(load, op);
    else if (auto fold = dyn_cast<FoldOp>(inner))
      if (Value pool = lowerPool(op, fold))
        view = View{pool, firstAxes(shape.size())};
    if (!view)
      continue;
    if (yieldedBy(op.getBody()).front() == inner.getResult(0) && isa<FoldOp>(inner) &&
        body.getOps<RequireOp>().empty())
      return define(op, *view);
    supplied.insert(&inner);
    given.push_back(inner.getResult(0));
    inputs.push_back(*view);
  }

  define(op, tensors.pointwise(shape, elementType(op), inputs, [&](ValueRange elements) {
    defineAll(given, elements);
    for (auto [symbol, value] :
         llvm::zip_equal(symbolsIn(body.getArguments()), tensors.position(shape.size())))
      dims.define(symbol, value);
    return lowerBlock(body, elementType(op)).front();
  }));
}

void Lowering::lower(FoldOp op) {
  mlir::Block &body = op.getBody().front();
  auto initial = llvm::map_to_vector<4>(op.getInitial(), [&](Value x) { return element(x); });
  defineAll(op.getResults(), code.loop(dims(op.getExtents()[0]), initial, [&](ValueRange now) {
    defineAll(tensorsIn(body.getArguments()), now.drop_front());
    dims.define(symbolOf(body.getArguments().back()), now.front());
    return lowerBlock(body, now.drop_front().getTypes());
  }));
}

} // namespace tenon::linalg
