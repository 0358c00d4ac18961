/// The ops that lead from a cache to its next value are rebuilt on the narrow type. So only new
/// positions are rounded, and whatever reads the cache widens it.

#include "core/builder/Builder.h"
#include "core/builder/Replay.h"
#include "core/ir/State.h"
#include "dim/Joined.h"
#include "transforms/Branches.h"
#include "transforms/PassContext.h"
#include "transforms/Passages.h"
#include "transforms/Passes.h"

namespace tenon {
namespace {

/// Neighbours along the last axis that share a scale. Keys have channels that dwarf the others.
constexpr int64_t usualGroup = 32;

/// How a cache is stored: as one tensor of f16, or as codes and scales.
struct Form {
  /// 0 for f16.
  int64_t group = 0;

  SmallVector<TensorType, 2> typesOf(mlir::Value wide) const {
    Dims shape(shapeOf(wide));
    auto typeWith = [&](DType dtype) { return TensorType::get(wide.getContext(), shape, dtype); };
    if (group == 0)
      return {typeWith(DType::F16)};
    TensorType codes = typeWith(DType::I8);
    shape.back() = floorDiv(shape.back(), group);
    return {codes, typeWith(DType::BF16)};
  }

  Tensors narrow(Tensor x) const {
    if (group == 0)
      return {convert(x, DType::F16)};
    Dims shape = x.shape();
    shape.back() = floorDiv(shape.back(), group);
    Tensor groups = reshape(convert(x, DType::F32), joined(shape, {group}));
    // The margin covers the rounding of the scale.
    Tensor scales =
        convert(reduce(Function::Max, abs(groups), -1) * ((1 + 0x1p-8) / INT8_MAX), DType::BF16);
    Tensor codes = convert(map(Function::Round, {groups / convert(scales, DType::F32)}), DType::I8);
    return {reshape(codes, x.shape()), reshape(scales, shape)};
  }

  Tensor widen(ArrayRef<Tensor> stored, DType dtype) const {
    if (group == 0)
      return convert(stored[0], dtype);
    return generateUnchecked(stored[0].shape(), [&](Index index) {
      Tensor scale = stored[1].at(joined(index.drop_back(), {floorDiv(index.back(), group)}));
      return convert(convert(stored[0].at(index), DType::F32) * convert(scale, DType::F32), dtype);
    });
  }
};

/// Codes need a last axis that stays whole. Without one, a cache takes f16.
Form formOf(ArrayRef<Passage> passages, CacheType wanted) {
  Dim length = shapeOf(passages.front().either()).back();
  auto keepsIt = [&](const Passage &passage) { return passage.keepsLastAxis(length); };
  if (wanted != CacheType::Int8 || length.constant().value_or(0) == 0 ||
      !llvm::all_of(passages, keepsIt))
    return {};
  return {length.offset() % usualGroup == 0 ? usualGroup : length.offset()};
}

class Rewriter {
public:
  Rewriter(const Passage &passage, Form form, StringRef name)
      : passage(passage), function(passage.function), builder(function, nullptr), form(form),
        scaleName(builder.ops().getStringAttr(name + ".scale")) {}

  void run() {
    for (mlir::OpResult value : passage.route())
      route.emplace_back(value.getOwner(), value.getResultNumber());
    if (passage.argument)
      retypeArgument();
    for (auto [op, number] : route)
      if (isa<IfOp>(op))
        retypeBranches(op, number);
      else
        rebuild(op);
    if (passage.result)
      retypeResult(*passage.result);
    function.setType(builder.ops().getFunctionType(function.getArgumentTypes(),
                                                   yieldedBy(function.getBody()).getTypes()));
  }

private:
  Tensors storedOf(mlir::Value wide) {
    auto found = stored.find(wide);
    return found == stored.end() ? shapedLike(wide, form.narrow(tensorOf(wide))) : found->second;
  }

  Tensors shapedLike(mlir::Value wide, Tensors parts) {
    for (auto [part, type] : llvm::zip_equal(parts, form.typesOf(wide)))
      part = builder.refine(part, type.getShape());
    return parts;
  }

  /// Gives `uses` the widened `parts`, under `type`.
  void redirect(ArrayRef<mlir::OpOperand *> uses, const Tensors &parts, TensorType type) {
    mlir::Value wide = valueOf(builder.refine(form.widen(parts, type.getDType()), type.getShape()));
    stored[wide] = parts;
    for (mlir::OpOperand *use : uses)
      use->set(wide);
  }

  static SmallVector<mlir::OpOperand *> usesOf(mlir::Value value) {
    return llvm::to_vector(llvm::make_pointer_range(value.getUses()));
  }

  void retypeArgument() {
    mlir::BlockArgument argument = passage.argument;
    TensorType wide = typeOf(argument);
    SmallVector<mlir::OpOperand *> uses = usesOf(argument);
    auto types = form.typesOf(argument);
    argument.setType(types[0]);
    Tensors parts = {tensorOf(argument)};
    if (form.group) {
      mlir::NamedAttrList attributes(function.getArgAttrDict(argument.getArgNumber()));
      attributes.set(nameAttribute, scaleName);
      scaleArgument = function.getNumArguments();
      (void)function.insertArgument(*scaleArgument, types[1],
                                    attributes.getDictionary(builder.context()), argument.getLoc());
      parts.push_back(tensorOf(function.getArgument(*scaleArgument)));
    }
    function.setType(builder.ops().getFunctionType(function.front().getArgumentTypes(),
                                                   function.getResultTypes()));
    builder.moveBefore(&*llvm::find_if_not(function.front(), llvm::IsaPred<RequireOp>));
    redirect(uses, parts, wide);
  }

  void rebuild(mlir::Operation *op) {
    builder.moveBefore(op);
    mlir::Value result = op->getResult(0);
    Tensors parts = isa<UpdateOp>(op) ? rebuildWrites(cast<UpdateOp>(op)) : rebuildMoves(op);
    redirect(usesOf(result), parts, typeOf(result));
    op->erase();
  }

  Tensors rebuildMoves(mlir::Operation *op) {
    auto operands = llvm::map_to_vector<2>(tensorsIn(op->getOperands()),
                                           [&](mlir::Value x) { return storedOf(x); });
    Tensors parts;
    for (auto [number, type] : llvm::enumerate(form.typesOf(op->getResult(0)))) {
      mlir::Operation *copy = builder.ops().clone(*op);
      for (auto [position, operand] : llvm::enumerate(operands))
        copy->setOperand(position, valueOf(operand[number]));
      copy->getResult(0).setType(type);
      parts.push_back(tensorOf(copy->getResult(0)));
    }
    return parts;
  }

  Tensors rebuildWrites(UpdateOp op) {
    Tensors written = form.narrow(
        generateUnchecked(op.getSteps(), [&](Index step) { return buildWrite(op, step).value; }));
    Tensors parts;
    for (auto pair : llvm::zip_equal(storedOf(op.getTarget()), written)) {
      auto [target, values] = pair;
      parts.push_back(
          update(target, values.shape(), op.getIndependent(), [&](Tensor, Index step) -> Write {
            return {buildWrite(op, step).index, values.at(step)};
          }));
    }
    return shapedLike(op, parts);
  }

  void retypeBranches(mlir::Operation *op, unsigned number) {
    std::array<mlir::Value, 2> scales;
    for (auto [branch, scale] : llvm::zip_equal(op->getRegions(), scales)) {
      mlir::Operation *end = branch.front().getTerminator();
      builder.moveBefore(end);
      Tensors parts = storedOf(end->getOperand(number));
      end->setOperand(number, valueOf(parts.front()));
      scale = valueOf(parts.back());
    }
    TensorType wide = typeOf(op->getResult(number));
    auto types = form.typesOf(op->getResult(number));
    op->getResult(number).setType(types[0]);
    Tensors parts;
    if (form.group) {
      mlir::OpResult added = addBranchResult(op, types[1], scales);
      for (auto &step : route)
        step.first = step.first == op ? added.getOwner() : step.first;
      op = added.getOwner();
      parts.push_back(tensorOf(added));
    }
    parts.insert(parts.begin(), tensorOf(op->getResult(number)));
    builder.moveBefore(op->getNextNode());
    redirect(usesOf(op->getResult(number)), parts, wide);
  }

  void retypeResult(unsigned position) {
    mlir::Operation *end = function.front().getTerminator();
    builder.moveBefore(end);
    Tensors parts = storedOf(passage.next());
    end->setOperand(position, valueOf(parts[0]));
    if (!form.group)
      return;
    mlir::NamedAttrList attributes(function.getResultAttrDict(position));
    attributes.set(nameAttribute, scaleName);
    attributes.set(carriedAttribute, scaleName);
    if (scaleArgument)
      attributes.set(writesAttribute, builder.ops().getI64IntegerAttr(*scaleArgument));
    end->insertOperands(end->getNumOperands(), valueOf(parts[1]));
    (void)function.insertResult(function.getNumResults(), valueOf(parts[1]).getType(),
                                attributes.getDictionary(builder.context()));
  }

  Passage passage;
  mlir::func::FuncOp function;
  Builder builder;
  Form form;
  mlir::StringAttr scaleName;
  std::optional<unsigned> scaleArgument;
  /// Ops with the number of a result, as an `IfOp` may be replaced on the way.
  SmallVector<std::pair<mlir::Operation *, unsigned>> route;
  /// For the values that are widened, what they are made of.
  DenseMap<mlir::Value, Tensors> stored;
};

} // namespace

void narrowCaches(ArrayRef<mlir::func::FuncOp> entries, const PassContext &context) {
  if (context.options.cacheType == CacheType::Same)
    return;
  auto states = passagesOf(entries);
  states.remove_if([](const auto &state) {
    return llvm::none_of(state.second, std::mem_fn(&Passage::isCache));
  });
  if (states.empty())
    fail<UsageError>("--kv-cache: the model carries no KV cache. That is state from --carry which "
                     "grows by concatenation, outside any loop");
  for (auto &[name, passages] : states) {
    Form form = formOf(passages, context.options.cacheType);
    // Halves of either kind are narrow enough.
    if (form.group || !isHalf(dtypeOf(passages.front().either())))
      for (const Passage &passage : passages)
        Rewriter(passage, form, name).run();
  }
  for (mlir::func::FuncOp function : entries)
    removeDeadOps(function);
}

} // namespace tenon
