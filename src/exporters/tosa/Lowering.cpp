/// The walk over a function: its arguments, constants and results.

#include "exporters/tosa/Lowering.h"

#include "core/ir/Blame.h"
#include "exporters/KeptOps.h"
#include "exporters/tosa/preparation/Expansions.h"
#include "exporters/tosa/preparation/Rescales.h"
#include "exporters/tosa/preparation/Resizes.h"
#include "exporters/whole/Rewriting.h"
#include "interpreter/Interpreter.h"

#include "llvm/ADT/TypeSwitch.h"

namespace tenon::tosa {

using exporters::hasNoElements;

Lowering::Lowering(mlir::func::FuncOp function, mlir::Block &entry, exporters::Types &types,
                   Reporter &reporter)
    : function(function), builder(function, evaluateOp), facts(builder.facts()),
      code(entry, types, facts, reporter) {}

void Lowering::run() {
  for (auto [core, value] :
       llvm::zip_equal(function.getArguments(), code.builder.getBlock()->getArguments())) {
    Wire argument = code.wireOf(value, shapeOf(core), storageOf(demoted(core)));
    code.defineSizes(argument);
    define(core, hasNoElements(shapeOf(core)) ? View() : View::of(argument));
  }
  function.walk([&](mlir::Operation *op) {
    for (mlir::Value operand : tensorsIn(op->getOperands()))
      code.noteCount(product(shapeOf(operand)));
  });
  lowerOps(function.front().without_terminator());
  auto results = llvm::map_to_vector(yieldedBy(function.getBody()),
                                     [&](mlir::Value core) { return asPort(core); });
  // TOSA cannot stop a run. So inputs whose shapes the model does not take give NaNs.
  if (Wire fits = inputsFit())
    for (Wire &result : results)
      if (isFloat(result.dtype) && !hasNoElements(result.shape))
        result = choose(reshape(fits, Dims(result.rank(), 1)), result, NAN);
  code.finish(results);
}

Wire Lowering::inputsFit() {
  Wire all;
  for (RequireOp op : function.getOps<RequireOp>())
    if (op.isOnInputs()) {
      code.location = op.getLoc();
      Wire holds = cast(code.valueOf(op.getCondition().indicator()), DType::Bool);
      all = all ? all & holds : holds;
    }
  return all;
}

Wire Lowering::asPort(mlir::Value core) {
  code.location = core.getLoc();
  DType dtype = storageOf(demoted(core));
  if (const View &view = viewOf(core); !view.isEmpty())
    return cast(view.in(view.axes), dtype);
  // No op can make an empty tensor, but an argument may be passed on.
  for (mlir::BlockArgument argument : function.getArguments())
    if (argument.getType() == core.getType())
      return code.wireOf(code.builder.getBlock()->getArgument(argument.getArgNumber()),
                         shapeOf(core), dtype);
  code.refuse(format("its result has the shape {0}, and TOSA has no empty tensors; choose other "
                     "results with --outputs, or other sizes with --shape",
                     bracketed(shapeOf(core))));
}

void Lowering::lowerOps(llvm::iterator_range<mlir::Block::iterator> ops) {
  for (mlir::Operation &op : ops) {
    code.location = op.getLoc();
    blame(op.getLoc());
    if (!isa<RequireOp>(op))
      lowerOp(&op);
  }
}

void Lowering::checkSizes(mlir::Value result) const {
  for (Dim dim : shapeOf(result))
    if (!llvm::all_of(dim.symbols(), [&](Dim symbol) { return facts.isInput(symbol); }))
      code.refuse("the size of its result depends on the values of a tensor, which TOSA cannot "
                  "express; make those values constants of the model, stop before this node with "
                  "--outputs, or use --emit linalg");
}

void Lowering::lowerOp(mlir::Operation *op) {
  if (auto bind = dyn_cast<BindOp>(op))
    return code.define(symbolOf(bind), viewOf(bind.getInput()).in({}));
  if (auto kept = dyn_cast<KeptOp>(op))
    return lower(kept);
  if (!has<traits::ControlFlow>(op)) {
    mlir::Value result = op->getResult(0);
    if (hasNoElements(shapeOf(result)))
      return define(result, {});
    checkSizes(result);
    // This is in a region that never runs.
    if (has<traits::View>(op) && viewOf(op->getOperand(0)).isEmpty())
      return define(result, zerosLike(result));
  }
  if (op->getName().getStringRef() == resizeName)
    return lowerResize(op);
  if (op->getName().getStringRef() == rescaleName)
    return lowerRescale(op);
  auto input = [&] { return viewOf(op->getOperand(0)); };
  llvm::TypeSwitch<mlir::Operation *>(op)
      .Case([&](ConstantOp op) { define(op, constantView(*constantOf(op))); })
      .Case([&](WeightOp op) {
        define(op, constantView(*constantOf(op), exporters::weightName(op.getPosition())));
      })
      .Case([&](IotaOp op) { define(op, View::of(code.iota(shapeOf(op).front()))); })
      .Case([&](RefineOp op) { define(op, input().refined(shapeOf(op))); })
      .Case([&](ReshapeOp op) { define(op, withRepeatsAsResize(input().reshaped(shapeOf(op)))); })
      .Case([&](TransposeOp op) { define(op, input().transposed(op.getPermutation())); })
      .Case([&](BroadcastOp op) { define(op, input().broadcasted(shapeOf(op))); })
      .Case([&](GatherOp op) {
        define(op, gather(input(), viewOf(op.getIndices()), static_cast<int64_t>(op.getAxis())));
      })
      .Case([&](ArgsortOp op) {
        lowerAs(op, [&] { return sortedOrder(tensorOf(op.getKeys()), shapeOf(op).back()); });
      })
      .Case([&](GenerateOp op) { lowerPool(op); })
      .Case<FromDimsOp, SliceOp, PadOp, ConcatOp, MapOp, ReduceOp, QuantizeOp, MatmulOp,
            ConvolutionOp, UpdateOp, IfOp, WhileOp>([&](auto op) { lower(op); })
      .Default([&](mlir::Operation *op) {
        code.refuse(
            format("{0} belongs to Tenon's CPU back end, and cannot be exported", op->getName()));
      });
}

void Lowering::lowerAs(mlir::Operation *op, function_ref<Tensor()> build) {
  mlir::Operation *previous = op->getPrevNode();
  builder.moveBefore(op);
  mlir::Value result = valueOf(builder.refine(build(), shapeOf(op->getResult(0))));
  lowerOps(
      {previous ? std::next(previous->getIterator()) : op->getBlock()->begin(), op->getIterator()});
  define(op->getResult(0), viewOf(result));
}

View Lowering::constantView(const Array &array, StringRef name) {
  return View::of(code.constant(code.types.demoted(array, code.location), name));
}

View Lowering::zerosLike(mlir::Value core) {
  return constantView(Array::zeros(dtypeOf(core), {})).broadcasted(shapeOf(core));
}

std::optional<double> Lowering::uniformValue(const View &view) const {
  return view.combine ? std::nullopt : code.uniformValue(view.sources.front().wire);
}

void Lowering::lower(KeptOp op) {
  mlir::OpBuilder &ops = code.builder;
  bool isCustom = exporters::definitionOf(op).isExternal();
  mlir::OperationState state(op.getLoc(), isCustom ? "tosa.custom" : "func.call");
  for (mlir::Value operand : tensorsIn(op.getOperands()))
    state.addOperands(asPort(operand).value);
  code.location = op.getLoc();
  for (mlir::Value result : tensorsIn(op.getResults())) {
    checkSizes(result);
    if (hasNoElements(shapeOf(result)))
      code.refuse("its result is empty, and TOSA has no empty tensors");
    state.addTypes(code.types.tensor(typeOf(result)));
  }
  if (isCustom) {
    auto [domain, name] = op.getOp().rsplit('.');
    state.addAttributes({{"domain_name", ops.getStringAttr(name.empty() ? "" : domain)},
                         {"operator_name", ops.getStringAttr(name.empty() ? domain : name)},
                         {"implementation_attrs",
                          ops.getStringAttr(format("{0}", mlir::Attribute(op.getSettings())))}});
  } else {
    state.addAttribute("callee", op.getDefinitionAttr());
  }
  for (auto [core, value] : llvm::zip(op.getResults(), ops.create(state)->getResults()))
    define(core, View::of(code.wireOf(value, shapeOf(core), storageOf(demoted(core)))));
}

void Lowering::lower(FromDimsOp op) {
  DType wide = code.types.demoted(DType::I64);
  auto elements = llvm::map_to_vector<3>(op.getValues(), [&](Dim dim) {
    return reshape(convert(code.valueOf(dim), wide, demoted(op)), Dim(1));
  });
  define(op, View::of(concat(elements, 0)).reshaped(shapeOf(op)));
}

} // namespace tenon::tosa
