/// The views and concatenations that lead from a cache to its next value are rebuilt on the narrow
/// type. So only new positions are rounded, and whatever reads the cache widens it.

#include "core/builder/Builder.h"
#include "core/ir/State.h"
#include "dim/Joined.h"
#include "transforms/PassContext.h"
#include "transforms/Passes.h"
#include "transforms/Traversal.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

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

/// A state as one entry point has it. Either end may be missing.
struct Passage {
  mlir::func::FuncOp function;
  mlir::BlockArgument argument;
  std::optional<unsigned> result;

  mlir::Value next() const {
    return result ? yieldedBy(mlir::func::FuncOp(function).getBody())[*result] : mlir::Value();
  }
  mlir::Value either() const { return argument ? mlir::Value(argument) : next(); }

  /// The ops that move the argument's elements to the result, in program order.
  llvm::SetVector<mlir::Operation *> route() const {
    llvm::SetVector<mlir::Operation *> ops;
    DenseSet<mlir::Value> seen;
    auto reaches = [&](auto &self, mlir::Value value) -> bool {
      mlir::Operation *op = value.getDefiningOp();
      if (!cutsOrJoins(op) || !seen.insert(value).second)
        return value == argument || ops.contains(op);
      if (llvm::count_if(tensorsIn(op->getOperands()),
                         [&](mlir::Value x) { return self(self, x); }))
        ops.insert(op);
      return ops.contains(op);
    };
    if (argument && result)
      reaches(reaches, next());
    return ops;
  }
};

bool isMultiplied(mlir::Value value) {
  return llvm::any_of(value.getUses(), [](mlir::OpOperand &use) {
    mlir::Operation *user = use.getOwner();
    return has<traits::View>(user) ? isMultiplied(user->getResult(0))
                                   : isa<MatmulOp>(user) && use.getOperandNumber() == 1;
  });
}

/// A cache grows, as in self-attention, or is only multiplied, as in cross-attention.
bool isCache(const Passage &passage) {
  if (!passage.argument || accumulatorOf(dtypeOf(passage.argument)) != DType::F32 ||
      shapeOf(passage.argument).size() < 3)
    return false;
  llvm::SetVector<mlir::Operation *> route = passage.route();
  auto grows = [](mlir::Operation *op) {
    auto joint = dyn_cast<ConcatOp>(op);
    return joint && !shapeOf(joint.getParts().front())[joint.getAxis()].constant();
  };
  bool isKept = !passage.result || lookThrough<traits::Aliases>(passage.next()) == passage.argument;
  return llvm::any_of(route, grows) || (isKept && isMultiplied(passage.argument));
}

bool keepsLastAxis(mlir::Operation *op) {
  auto last = std::ssize(shapeOf(op->getResult(0))) - 1;
  if (auto transposition = dyn_cast<TransposeOp>(op))
    return transposition.getPermutation().back() == last;
  if (auto part = dyn_cast<SliceOp>(op); part && part.getSteps().back() != 1)
    return false;
  return last >= 0 && llvm::all_of(tensorsIn(op->getOperands()), [&](mlir::Value x) {
           return shapeOf(x).take_back() == shapeOf(op->getResult(0)).take_back();
         });
}

/// Codes need a last axis that stays whole. Without one, a cache takes f16.
Form formOf(ArrayRef<Passage> passages, CacheType wanted) {
  Dim length = shapeOf(passages.front().either()).back();
  auto keepsIt = [&](const Passage &passage) {
    return shapeOf(passage.either()).back() == length &&
           (!passage.result || shapeOf(passage.next()).back() == length) &&
           llvm::all_of(passage.route(), keepsLastAxis);
  };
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
    llvm::SetVector<mlir::Operation *> route = passage.route();
    if (passage.argument)
      retypeArgument();
    for (mlir::Operation *op : route)
      rebuild(op);
    if (passage.result)
      retypeResult(*passage.result);
    function.setType(builder.ops().getFunctionType(function.getArgumentTypes(),
                                                   yieldedBy(function.getBody()).getTypes()));
  }

private:
  Tensors storedOf(mlir::Value wide) {
    auto found = stored.find(wide);
    return found == stored.end() ? form.narrow(tensorOf(wide)) : found->second;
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
    auto operands = llvm::map_to_vector<2>(tensorsIn(op->getOperands()),
                                           [&](mlir::Value x) { return storedOf(x); });
    mlir::Value result = op->getResult(0);
    Tensors parts;
    for (auto [number, type] : llvm::enumerate(form.typesOf(result))) {
      mlir::Operation *copy = builder.ops().clone(*op);
      for (auto [position, operand] : llvm::enumerate(operands))
        copy->setOperand(position, valueOf(operand[number]));
      copy->getResult(0).setType(type);
      parts.push_back(tensorOf(copy->getResult(0)));
    }
    redirect(usesOf(result), parts, typeOf(result));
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
  /// For the values that are widened, what they are made of.
  DenseMap<mlir::Value, Tensors> stored;
};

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

} // namespace

void narrowCaches(ArrayRef<mlir::func::FuncOp> entries, const PassContext &context) {
  if (context.options.cacheType == CacheType::Same)
    return;
  auto states = passagesOf(entries);
  states.remove_if([](const auto &state) { return llvm::none_of(state.second, isCache); });
  if (states.empty())
    fail<UsageError>("--kv-cache: the model carries no KV cache. That is state from --carry which "
                     "grows by concatenation, outside any branch");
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
