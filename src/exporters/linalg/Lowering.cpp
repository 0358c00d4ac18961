/// The walk over a function: its values, constants, checks and branches.

#include "exporters/linalg/Lowering.h"

#include "core/ir/Blame.h"
#include "exporters/linalg/Copies.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tenon::linalg {

Lowering::Lowering(mlir::func::FuncOp function, mlir::Block &entry, Types &types)
    : function(function), types(types), builder(function, nullptr), facts(builder.facts()),
      code(entry), dims(code, types), tensors(code, types, dims, facts) {}

void Lowering::run() {
  enter();
  auto exported = cast<mlir::func::FuncOp>(code.getBlock()->getParentOp());
  Values results = lowerBlock(function.front(), exported.getResultTypes());
  for (auto [result, core] : llvm::zip_equal(results, yieldedBy(function.getBody()))) {
    Dims unknown(shapeOf(core));
    llvm::erase_if(unknown, [](Dim dim) { return dim.constant().has_value(); });
    if (values.contains(core))
      result = withoutGaps(code, result, dims(unknown));
  }
  code.op("func.return", results, {});
}

void Lowering::enter() {
  for (auto [core, tensor] :
       llvm::zip_equal(function.getArguments(), code.getBlock()->getArguments())) {
    define(core, tensor);
    for (auto [axis, dim] : llvm::enumerate(shapeOf(core))) {
      if (dim.constant())
        continue;
      Value size = tensors.sizeOf(tensor, axis);
      if (!dims.isDefined(dim))
        dims.define(dim, size);
      auto name = function.getArgAttrOfType<mlir::StringAttr>(core.getArgNumber(), nameAttribute);
      code.require(code.compare(Test::Equal, size, dims(dim)),
                   format("axis {0} of the input '{1}' must have the size {2}", axis,
                          name ? name.str() : std::to_string(core.getArgNumber()), dim));
    }
  }
  // The builder's facts follow from these checks, so they cannot help to compute them.
  for (RequireOp op : function.getOps<RequireOp>())
    if (op.isOnInputs()) {
      code.location = op.getLoc();
      code.require(dims.test(op.getCondition()), op.getMessage().str());
    }
  dims.trust(facts);
  if (!code.getBlock()->empty())
    endOfEntry = &code.getBlock()->back();
}

bool Lowering::lowerRequirement(RequireOp op) {
  if (op.isOnInputs())
    return true;
  Condition condition = op.getCondition();
  code.require(dims.test(condition), op.getMessage().str());
  if (facts.prove(condition) == Proof::No)
    return false;
  if (op->getParentOp() == function)
    facts.assume(condition);
  return true;
}

bool Lowering::lowerOps(llvm::iterator_range<mlir::Block::iterator> ops) {
  for (mlir::Operation &op : ops) {
    code.location = op.getLoc();
    blame(op.getLoc());
    if (auto requirement = dyn_cast<RequireOp>(op)) {
      // What follows a check that always fails need not even be valid.
      if (!lowerRequirement(requirement))
        return false;
    } else if (!supplied.contains(&op)) {
      lowerOp(&op);
    }
  }
  return true;
}

Values Lowering::lowerBlock(mlir::Block &block, mlir::TypeRange results) {
  bool isReached = lowerOps(block.without_terminator());
  Values yielded;
  for (auto [core, type] : llvm::zip_equal(yieldedBy(*block.getParent()), results)) {
    auto tensor = dyn_cast<mlir::RankedTensorType>(type);
    if (!tensor)
      yielded.push_back(isReached ? element(core) : code.zero(type));
    else if (isReached)
      yielded.push_back(tensors.cast(whole(core), type));
    else
      yielded.push_back(
          code.value("tensor.empty", Values(tensor.getNumDynamicDims(), code.index(0)), type));
  }
  return yielded;
}

void Lowering::lowerOp(mlir::Operation *op) {
  if (!has<traits::ControlFlow>(op) && !isa<FoldOp, BindOp, KeptOp>(op) &&
      hasNoElements(shapeOf(op->getResult(0)))) {
    Value result = op->getResult(0);
    return define(result, tensors.empty(shapeOf(result), elementType(result)));
  }
  llvm::TypeSwitch<mlir::Operation *>(op)
      .Case<ConstantOp, WeightOp>([&](auto op) { lowerConstant(op); })
      .Case<QuantizeOp, DequantizeOp>([&](auto op) { lowerAs(op, [&] { return op.expand(); }); })
      .Case<IotaOp, GatherOp>([&](auto op) { lowerByElements(op); })
      .Case(
          [&](RefineOp op) { defineAs(op, viewOf(op.getInput()), firstAxes(shapeOf(op).size())); })
      .Case([&](BindOp op) { dims.define(symbolOf(op), code.toIndex(element(op.getInput()))); })
      .Case([&](LoadOp op) { define(op, element(op.getInput(), dims(op.getIndex()))); })
      .Case<FromDimsOp, ReshapeOp, TransposeOp, BroadcastOp, SliceOp, PadOp, ConcatOp, MapOp,
            ReduceOp, ArgsortOp, MatmulOp, ConvolutionOp, IfOp, WhileOp, GenerateOp, UpdateOp,
            FoldOp, KeptOp>([&](auto op) { lower(op); })
      .Default([](mlir::Operation *op) {
        fail("{0}: {1} belongs to Tenon's CPU back end, and cannot be exported",
             describe(op->getLoc()), op->getName());
      });
}

void Lowering::define(Value core, View view) {
  if (isTensor(view.source))
    view.source = tensors.cast(view.source, sourceShape(view.axes, shapeOf(core)));
  values[core] = {std::move(view), code.getBlock(), {}};
}

void Lowering::define(Value core, Value value) {
  define(core, View{value, firstAxes(isTensor(value) ? shapeOf(core).size() : 0)});
}

void Lowering::defineAll(ValueRange cores, ValueRange lowered) {
  for (auto [core, value] : llvm::zip_equal(tensorsIn(cores), lowered))
    define(core, value);
  defineSymbols(cores);
}

void Lowering::defineSymbols(ValueRange cores) {
  for (Dim symbol : symbolsIn(cores))
    if (std::optional<AxisOf> place = findAxis(symbol, tensorsIn(cores)))
      dims.define(symbol, tensors.sizeOf(whole(cores[place->tensor]), place->axis));
}

Value Lowering::whole(Value core) {
  Lowered &lowered = values.find(core)->second;
  if (lowered.whole)
    return lowered.whole;
  mlir::RankedTensorType type = types.tensor(typeOf(core));
  if (mlir::Attribute number; core.getDefiningOp<ConstantOp>() && !isTensor(lowered.view.source) &&
                              matchPattern(lowered.view.source, mlir::m_Constant(&number)))
    return lowered.whole = code.constant(mlir::DenseElementsAttr::get(type, number));
  auto guard = code.moveOutTo(lowered.block);
  return lowered.whole = tensors.materialize(lowered.view, shapeOf(core));
}

void Lowering::lowerConstant(Value constant) {
  auto array = [&] { return types.demoted(*constantOf(constant), code.location); };
  auto weight = constant.getDefiningOp<WeightOp>();
  if (!weight)
    return define(constant, tensorOf(constant).uniformValue() ? code.constant(types.scalar(array()))
                                                              : tensors.constant(array(), ""));

  // The same bytes may be read under several shapes, and are stored once.
  Type key = builder.type({}, dtypeOf(constant));
  Value &stored = weights[{weight.getPosition(), key}];
  if (!stored) {
    auto guard = code.moveOutTo(code.homeOf({}));
    stored = tensors.constant(array(), weightName(weight.getPosition()));
  }
  ArrayRef<int64_t> sizes = cast<mlir::ShapedType>(stored.getType()).getShape();
  define(constant, tensors.reshape(stored, Dims(sizes.begin(), sizes.end()), shapeOf(constant)));
}

void Lowering::lower(FromDimsOp op) {
  Values elements = llvm::map_to_vector<4>(op.getValues(), [&](Dim dim) {
    if (dim.constant() && isInteger(dtypeOf(op)))
      dim = types.demoted(dim.offset(), dtypeOf(op), op.getLoc());
    return dtypeOf(op) == DType::Bool ? dims.truth(dim)
                                      : code.arith("index_cast", dims(dim), elementType(op));
  });
  if (llvm::all_equal(elements))
    return define(op, elements.front());
  // IREE 3.14 misplaces the elements of any higher rank.
  Dim count = elements.size();
  Value list = code.value("tensor.from_elements", elements, tensorType(count, elementType(op)));
  define(op, tensors.reshape(list, count, shapeOf(op)));
}

void Lowering::lower(IfOp op) {
  auto results = llvm::map_to_vector(tensorsIn(op.getResults()), [&](Value core) -> Type {
    return isInScalarBody(op) ? elementType(core) : types.tensor(typeOf(core));
  });
  // A branch that the facts rule out need not be valid.
  if (auto known = op.getCondition().getDefiningOp<FromDimsOp>())
    if (Proof proof = facts.prove(ne(known.getValues().front(), 0)); proof != Proof::Unknown) {
      mlir::Region &taken = proof == Proof::Yes ? op.getThen() : op.getOtherwise();
      return defineAll(op.getResults(), lowerBlock(taken.front(), results));
    }
  defineAll(op.getResults(),
            code.branch(
                element(op.getCondition()), results,
                [&](ValueRange) { return lowerBlock(op.getThen().front(), results); },
                [&](ValueRange) { return lowerBlock(op.getOtherwise().front(), results); }));
}

void Lowering::lower(KeptOp op) {
  Values operands;
  for (Value core : tensorsIn(op.getOperands()))
    operands.push_back(tensors.cast(whole(core), types.tensor(typeOf(core))));
  auto results = llvm::map_to_vector(
      tensorsIn(op.getResults()), [&](Value core) -> Type { return types.tensor(typeOf(core)); });
  defineAll(
      op.getResults(),
      code.op("func.call", operands, results, {{"callee", op.getDefinitionAttr()}})->getResults());
}

} // namespace tenon::linalg
