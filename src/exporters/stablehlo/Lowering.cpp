/// The walk over a function: its values, constants, checks, branches and loops.

#include "exporters/stablehlo/Lowering.h"

#include "core/ir/Blame.h"
#include "exporters/KeptOps.h"
#include "exporters/patterns/Counters.h"
#include "exporters/stablehlo/SizeLimit.h"
#include "exporters/whole/Rewriting.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tenon::stablehlo {

Lowering::Lowering(mlir::func::FuncOp function, mlir::Block &entry, Types &types,
                   bool usesDynamicOps)
    : function(function), types(types), usesDynamicOps(usesDynamicOps), builder(function, nullptr),
      facts(builder.facts()), code(entry, types), dims(code),
      tensors(code, dims, facts, usesDynamicOps) {}

void Lowering::run() {
  enter();
  auto exported = cast<mlir::func::FuncOp>(code.getBlock()->getParentOp());
  code.op("func.return", lowerBlock(function.front(), exported.getResultTypes()), {});
}

void Lowering::enter() {
  SizeLimit limit = usesDynamicOps ? SizeLimit() : sizeLimitOf(function);
  for (auto [core, tensor] :
       llvm::zip_equal(function.getArguments(), code.getBlock()->getArguments())) {
    define(core, tensor);
    auto name = function.getArgAttrOfType<mlir::StringAttr>(core.getArgNumber(), nameAttribute);
    for (auto [axis, dim] : llvm::enumerate(shapeOf(core))) {
      if (dim.constant())
        continue;
      Value size = dims.sizeOf(tensor, static_cast<int64_t>(axis));
      auto demand = [&](StringRef direction, StringRef words, Dim bound) {
        std::string subject =
            tenon::format("axis {0} of the input '{1}' {2} ", axis,
                          name ? name.str() : std::to_string(core.getArgNumber()), words);
        assertShapes(code.compare(direction, size, dims(bound)),
                     {"{}{}", {Message(subject), Message(bound)}});
      };
      if (dims.isDefined(dim)) {
        demand("EQ", "must have the size", dim);
      } else if (limit.symbols.contains(dim)) {
        demand("LE", "needs --dynamic-ops for a size over", limit.most);
        dims.define(dim, code.pointwise("minimum", {size, dims(limit.most)}));
      } else {
        dims.define(dim, size);
      }
    }
  }
  // The builder's facts follow from these checks, so they cannot help to compute them.
  for (RequireOp op : function.getOps<RequireOp>())
    if (op.isOnInputs()) {
      code.location = op.getLoc();
      assertShapes(dims.test(op.getCondition()), op.getMessage());
    }
  dims.trust(facts);
}

/// JAX checks these when it refines the shapes, and puts the operand `n + 1` in place of `{n}`.
void Lowering::assertShapes(Value test, const Message &otherwise) {
  constexpr size_t mostValues = 32;
  auto literally = [](std::string text) {
    llvm::replace(text, '{', '(');
    llvm::replace(text, '}', ')');
    return text;
  };
  std::string node = describe(code.location);
  std::string text = literally(node + (node.empty() ? "" : ": ") + otherwise.pieces.front());
  Values operands = {test};
  for (auto [dim, piece] : llvm::zip_equal(otherwise.values, llvm::drop_begin(otherwise.pieces))) {
    bool isShown = !dim.constant() && operands.size() <= mostValues;
    text += (isShown ? "{" + std::to_string(operands.size() - 1) + "}" : literally(dim.str())) +
            literally(piece);
    if (isShown)
      operands.push_back(dims(dim));
  }
  code.op("stablehlo.custom_call", operands, {},
          {{"call_target_name", code.getStringAttr("shape_assertion")},
           {"has_side_effect", code.getBoolAttr(true)},
           {"error_message", code.getStringAttr(text)}});
}

Values Lowering::lowerBlock(mlir::Block &block, mlir::TypeRange results) {
  for (mlir::Operation &op : block.without_terminator()) {
    code.location = op.getLoc();
    blame(op.getLoc());
    lowerOp(&op);
  }
  Values yielded;
  for (auto [core, type] : llvm::zip_equal(yieldedBy(*block.getParent()), results))
    yielded.push_back(code.cast(whole(core), type));
  return yielded;
}

void Lowering::lowerOp(mlir::Operation *op) {
  llvm::TypeSwitch<mlir::Operation *>(op)
      .Case([](RequireOp) {})
      .Case<ConstantOp, WeightOp>([&](auto op) { lowerConstant(op); })
      .Case([&](IotaOp op) { define(op, tensors.iota(shapeOf(op), 0)); })
      .Case([&](BindOp op) { dims.define(symbolOf(op), whole(op.getInput())); })
      .Case([&](RefineOp op) { define(op, viewOf(op.getInput())); })
      .Case([&](TransposeOp op) {
        defineAs(op, viewOf(op.getInput()), mlir::invertPermutationVector(op.getPermutation()));
      })
      .Case([&](PadOp op) {
        Value input = whole(op.getInput());
        define(op, tensors.pad(input, shapeOf(op.getInput()), op.getLow(), shapeOf(op),
                               whole(op.getValue())));
      })
      .Case([&](UpdateOp op) {
        define(op, std::visit([&](const auto &form) { return write(form); }, writeOf(op)));
      })
      .Case<FromDimsOp, ReshapeOp, BroadcastOp, SliceOp, ConcatOp, MapOp, ReduceOp, GatherOp,
            ArgsortOp, MatmulOp, ConvolutionOp, GenerateOp, IfOp, WhileOp, KeptOp>(
          [&](auto op) { lower(op); })
      .Default([](mlir::Operation *op) {
        fail("{0}: {1} belongs to Tenon's CPU back end, and cannot be exported",
             describe(op->getLoc()), op->getName());
      });
}

void Lowering::define(Value core, View view) {
  view.source = tensors.cast(view.source, sourceShape(view.axes, shapeOf(core)));
  values[core] = {std::move(view), code.getBlock(), {}};
}

void Lowering::defineAll(ValueRange cores, ValueRange lowered) {
  for (auto [core, tensor] : llvm::zip_equal(tensorsIn(cores), lowered))
    define(core, tensor);
  for (Dim symbol : symbolsIn(cores))
    if (std::optional<AxisOf> place = findAxis(symbol, tensorsIn(cores)))
      dims.define(symbol, dims.sizeOf(lowered[place->tensor], static_cast<int64_t>(place->axis)));
}

Value Lowering::whole(Value core) {
  Lowered &lowered = values.find(core)->second;
  if (!lowered.whole) {
    auto guard = code.moveOutTo(lowered.block);
    lowered.whole = tensors.materialize(lowered.view, shapeOf(core));
  }
  return lowered.whole;
}

Value Lowering::along(Value core, ArrayRef<int64_t> axes) {
  if (axes == ArrayRef(firstAxes(shapeOf(core).size())))
    return whole(core);
  View view = viewOf(core);
  for (int64_t &axis : view.axes)
    axis = llvm::is_contained(axes, axis) ? llvm::find(axes, axis) - axes.begin() : noAxis;
  return tensors.materialize(view, sourceShape(axes, shapeOf(core)));
}

Value Lowering::identity(Function reduction, DType dtype) {
  return code.constant(identityOf(reduction, types.demoted(dtype)));
}

void Lowering::lowerConstant(Value constant) {
  auto array = [&] { return types.demoted(*constantOf(constant), code.location); };
  auto weight = constant.getDefiningOp<WeightOp>();
  if (!weight)
    return define(constant, code.constant(array()));

  // The same bytes may be read under several shapes, and are stored once.
  Value &stored = weights[{weight.getPosition(), builder.type({}, dtypeOf(constant))}];
  if (!stored) {
    auto guard = code.moveOutTo(code.homeOf({}));
    stored = code.constant(array(), weightName(weight.getPosition()));
  }
  ArrayRef<int64_t> sizes = tensorTypeOf(stored).getShape();
  define(constant, tensors.reshape(stored, Dims(sizes.begin(), sizes.end()), shapeOf(constant)));
}

void Lowering::lower(FromDimsOp op) {
  Dims all(op.getValues());
  for (Dim &dim : all)
    if (dim.constant() && isInteger(dtypeOf(op)))
      dim = types.demoted(dim.offset(), dtypeOf(op), op.getLoc());
  Type element = types.element(dtypeOf(op));
  if (llvm::all_equal(all))
    return define(op, View{element.isInteger(1) ? dims.test(ne(all.front(), 0))
                                                : code.convert(dims(all.front()), element),
                           {}});
  // IREE 3.14 misplaces the sizes in a tensor of a higher rank, which a reshape would fold them
  // into.
  Value list = dims.vector(all);
  bool isYielded =
      llvm::any_of(op->getUsers(), [](mlir::Operation *user) { return isa<YieldOp>(user); });
  list = code.convert(isYielded ? code.barrier(list) : code.pointwise("optimization_barrier", list),
                      element);
  define(op, tensors.reshape(list, Dim(all.size()), shapeOf(op)));
}

void Lowering::lower(IfOp op) {
  auto results = llvm::map_to_vector(
      tensorsIn(op.getResults()), [&](Value core) -> Type { return types.tensor(typeOf(core)); });
  if (auto known = op.getCondition().getDefiningOp<FromDimsOp>())
    if (Proof proof = facts.prove(ne(known.getValues().front(), 0)); proof != Proof::Unknown) {
      mlir::Region &taken = proof == Proof::Yes ? op.getThen() : op.getOtherwise();
      return defineAll(op.getResults(), lowerBlock(taken.front(), results));
    }
  // It could only have failed, which StableHLO cannot.
  if (results.empty())
    return;
  mlir::Operation *choice = code.op("stablehlo.if", whole(op.getCondition()), results, {}, 2);
  for (int side : {0, 1})
    code.fill(choice->getRegion(side), {}, "stablehlo.return",
              [&](ValueRange) { return lowerBlock(op->getRegion(side).front(), results); });
  defineAll(op.getResults(), choice->getResults());
}

void Lowering::lower(WhileOp op) {
  if (!usesDynamicOps && !tokensIn(op.getResults()).empty())
    fail(
        "{0}: a value of this loop may change its shape from step to step, and neither XLA nor "
        "IREE "
        "runs such a loop in StableHLO; fix its sizes and its number of steps with --shape or with "
        "constants, or pass --dynamic-ops to write it anyway",
        describe(op.getLoc()));
  Values initial;
  for (auto [core, result] : llvm::zip(op.getInitial(), op.getResults()))
    initial.push_back(tensors.cast(whole(core), shapeOf(result)));
  // IREE makes an `scf.for` of a loop that compares its counter with a limit.
  std::optional<Counter> counter = matchCounter(op);
  Value count;
  if (counter) {
    Value starts = code.convert(initial.front(), code.word());
    count = code.pointwise("multiply", {starts, dims(facts.simplify(max(counter->limit, 1)))});
  }

  auto carried = llvm::to_vector(ValueRange(initial).getTypes());
  mlir::Operation *loop = code.op("stablehlo.while", initial, carried, {}, 2);
  code.fill(loop->getRegion(0), carried, "stablehlo.return", [&](ValueRange now) {
    return Values{counter ? code.compare("LT", now[counter->position], count) : now.front()};
  });
  code.fill(loop->getRegion(1), carried, "stablehlo.return", [&](ValueRange now) {
    defineAll(op.getBody().getArguments(), now);
    return lowerBlock(op.getBody().front(), carried);
  });
  defineAll(op.getResults(), loop->getResults());
}

void Lowering::lower(KeptOp op) {
  Values operands;
  for (Value core : tensorsIn(op.getOperands()))
    operands.push_back(code.cast(whole(core), types.tensor(typeOf(core))));
  auto results = llvm::map_to_vector(
      tensorsIn(op.getResults()), [&](Value core) -> Type { return types.tensor(typeOf(core)); });
  // The name of a composite must have a namespace.
  std::string name = (op.getOp().contains('.') ? "" : "onnx.") + op.getOp().str();
  // XLA's typed FFI, whose configuration is a dictionary.
  constexpr int32_t typedInterface = 4;
  auto isFixed = [](Type type) { return cast<mlir::ShapedType>(type).hasStaticShape(); };
  mlir::Operation *call = nullptr;
  if (exporters::definitionOf(op).isExternal())
    call = code.op("stablehlo.custom_call", operands, results,
                   {{"call_target_name", op.getOpAttr()},
                    {"api_version", code.getI32IntegerAttr(typedInterface)},
                    {"backend_config", op.getSettings()}});
  else if (llvm::all_of(ValueRange(operands).getTypes(), isFixed) && llvm::all_of(results, isFixed))
    call = code.op("stablehlo.composite", operands, results,
                   {{"name", code.getStringAttr(name)},
                    {"composite_attributes", op.getSettings()},
                    {"decomposition", op.getDefinitionAttr()}});
  else // JAX cannot refine the shapes of a composite.
    call = code.op("func.call", operands, results, {{"callee", op.getDefinitionAttr()}});
  defineAll(op.getResults(), call->getResults());
}

} // namespace tenon::stablehlo
