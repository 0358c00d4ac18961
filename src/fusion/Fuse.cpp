/// Ops are taken from last to first. By then all that reads an op is loads in kernels, so the op
/// either builds its element in place of each load, or becomes a kernel itself.

#include "core/Quantization.h"
#include "core/builder/Builder.h"
#include "fusion/AssembleConcats.h"
#include "fusion/Body.h"
#include "fusion/Epilogues.h"
#include "fusion/NarrowFactors.h"
#include "fusion/Passes.h"
#include "interpreter/Interpreter.h"
#include "transforms/Passes.h"
#include "transforms/Traversal.h"

namespace tenon {
namespace {

/// Softmax and the norms pass over a row three times.
constexpr size_t mostPasses = 4;
/// LLVM's time grows faster than a kernel does.
constexpr int mostOpsInKernel = 200;
/// One kernel would find the part of each element by a chain of tests, with a sum of sizes in each.
constexpr size_t mostFusedParts = 16;
/// Chains of reshapes and transposes can multiply the size of an index with each link.
constexpr int64_t largestIndexComplexity = 120;

/// From so many passes on, a transposed copy is faster than gathering each time.
constexpr double fewestRereads = 3;
/// Loops whose lengths are rounded up may seem to compute a little more than all the elements.
constexpr double mostRunsOfElement = 1.1;

/// Whether an element of `op` is only a load or a dim.
bool isFree(mlir::Operation *op) { return has<traits::View>(op) || isMadeOfDims(op); }

/// Whether `op` turns computed bytes into wider numbers by a few steps with constants. Repeating
/// those wherever they are read costs less than storing four times the bytes.
bool dequantizes(mlir::Operation *op, int steps = 4) {
  auto map = dyn_cast_or_null<MapOp>(op);
  if (!map || steps == 0)
    return false;
  mlir::Value input = map.getOperand(0);
  if (map.getFunction() == Function::Convert && isByte(dtypeOf(input)))
    return bytesOf(dtypeOf(map)) > 1;
  return llvm::is_contained({Function::Convert, Function::Sub, Function::Mul}, map.getFunction()) &&
         llvm::all_of(map.getInputs().drop_front(),
                      [](mlir::Value x) { return tensorOf(x).uniformValue().has_value(); }) &&
         dequantizes(input.getDefiningOp(), steps - 1);
}

bool hasManyParts(mlir::Operation *op) {
  auto joint = dyn_cast<ConcatOp>(op);
  return joint && joint.getParts().size() > mostFusedParts;
}

bool isReduction(mlir::Operation *op) {
  return isa<ReduceOp>(op) || has<traits::Contraction>(op) || hasLoop(op);
}

/// A body may name an outer scalar directly. As a load, it is like any other read; one that is not
/// in memory is copied in.
void bringInOuterScalars(Builder &builder, mlir::Operation *kernel) {
  mlir::Region &body = kernel->getRegion(0);
  auto isOuter = [&](mlir::Value x) {
    return !body.isAncestor(x.getParentRegion()) || llvm::is_contained(body.getArguments(), x);
  };
  body.walk([&](mlir::Operation *op) {
    for (mlir::OpOperand &use : op->getOpOperands()) {
      if (isa<LoadOp>(op) || !isa<TensorType>(use.get().getType()) || !isOuter(use.get()))
        continue;
      builder.moveBefore(op);
      mlir::Operation *source = use.get().getDefiningOp();
      use.set(isa_and_nonnull<ConstantOp, FromDimsOp>(source)
                  ? builder.ops().clone(*source)->getResult(0)
                  : valueOf(tensorOf(use.get()).at({})));
    }
  });
}

/// In a loop of no steps, an index need not lie inside its tensor.
bool isSafeBefore(FoldOp loop, LoadOp load) {
  Dim steps = loop.getExtents().front();
  mlir::Operation *kernel = kernelOf(loop);
  if (proves(ge(steps, 1)) ||
      (isa<GenerateOp>(kernel) && llvm::is_contained(shapeOf(kernel->getResult(0)), steps)))
    return true;
  return llvm::all_of_zip(load.getIndex(), shapeOf(load.getInput()), [](Dim index, Dim size) {
    return proves(ge(index, 0)) && proves(lt(index, size));
  });
}

/// Moves `load` out of the inner loops that it does not depend on. A guard stops it.
void hoist(LoadOp load) {
  while (auto loop = dyn_cast<FoldOp>(load->getParentOp())) {
    auto isInner = [&](mlir::Value x) { return x.getParentRegion() == &loop.getBody(); };
    if (llvm::any_of(load->getOperands(), isInner) || !isSafeBefore(loop, load))
      return;
    load->moveBefore(loop);
  }
}

/// The loads of `value`, each as far out as it goes, and one for each index in a block.
SmallVector<LoadOp> distinctLoadsOf(mlir::Value value) {
  SmallVector<LoadOp> all;
  for (mlir::Operation *user : value.getUsers())
    if (auto load = dyn_cast<LoadOp>(user))
      all.push_back(load);

  SmallVector<LoadOp> distinct;
  DenseMap<std::pair<mlir::Block *, mlir::Attribute>, LoadOp> seen;
  for (LoadOp load : all) {
    hoist(load);
    auto [entry, isNew] = seen.try_emplace({load->getBlock(), load.getIndexAttr()}, load);
    // The two factors of a contraction take different layouts.
    if (isNew || load->getParentOfType<DotOp>()) {
      distinct.push_back(load);
      continue;
    }
    if (load->isBeforeInBlock(entry->second))
      entry->second->moveBefore(load);
    load.replaceAllUsesWith(entry->second.getResult());
    load.erase();
  }
  return distinct;
}

/// About how often `load` runs.
double countRuns(LoadOp load, mlir::Operation *kernel, bool isHoisted, const CostModel &cost) {
  double runs = 1;
  mlir::Operation *top = load;
  for (; top->getParentOp() != kernel; top = top->getParentOp())
    if (auto loop = dyn_cast<FoldOp>(top->getParentOp()))
      runs *= cost.typicalCount(loop.getExtents());
  mlir::ValueRange indices = tokensIn(kernel->getRegion(0).getArguments());
  for (mlir::Value index :
       indices.take_front(isHoisted ? loopDepthsIn(kernel)[top] : indices.size()))
    runs *= cost.typical(extentOf(index).value_or(1));
  return runs;
}

class Fuser {
public:
  Fuser(mlir::func::FuncOp function, ArrayRef<mlir::Operation *> ops, const CostModel &cost,
        bool fusesOnlyViews)
      : builder(function, evaluateOp), cost(cost), epilogues(findEpilogues(ops)),
        fusesOnlyViews(fusesOnlyViews) {
    for (mlir::Operation *op : ops)
      if (has<traits::ScalarBody>(op))
        bringInOuterScalars(builder, op);
  }

  void visit(mlir::Operation *op) {
    if (has<traits::Literal>(op))
      return inlineConstant(op->getResult(0));
    auto source = dyn_cast<ElementSource>(op);
    if (!source)
      return;
    mlir::Value result = op->getResult(0);
    if (!fusesOnlyViews)
      inlineWidening(source);
    SmallVector<LoadOp> loads = distinctLoadsOf(result);
    if (isFree(op)) {
      if (auto transposition = dyn_cast<TransposeOp>(op))
        keepForRereaders(transposition, loads);
      for (LoadOp load : loads)
        inlineView(source, load);
    } else if (result.hasNUses(loads.size()) && !loads.empty() && shouldInline(op, loads)) {
      for (LoadOp load : loads) {
        sizes[kernelOf(load)] += isa<ConcatOp>(op) ? static_cast<int>(op->getNumOperands()) : 1;
        builder.replace(load, buildAt(source, load));
      }
    }

    int epilogue = epilogues.lookup(op);
    if (!result.use_empty() && (isa<GenerateOp>(op) || has<traits::Aliases>(op) || staysConcat(op)))
      return;
    epilogues.erase(op);
    sizes.erase(op);
    if (result.use_empty())
      return op->erase();
    builder.moveBefore(op);
    Tensor kernel =
        generateUnchecked(shapeOf(result), [&](Index index) { return source.buildElement(index); });
    epilogues[valueOf(kernel).getDefiningOp()] = epilogue;
    builder.replace(op, kernel);
  }

private:
  Tensor buildAt(ElementSource source, LoadOp load) {
    // What the element requires holds after this load alone.
    Builder::Scope scope(builder, load->getBlock());
    builder.moveBefore(load);
    builder.setLocation(source.getLoc());
    return source.buildElement(load.getIndex());
  }

  /// Offers a short element without loops or checks to the products that read it.
  void inlineWidening(ElementSource source) {
    constexpr size_t longestWidening = 8;
    auto map = dyn_cast<MapOp>(*source);
    auto kernel = dyn_cast<GenerateOp>(*source);
    if (map ? map.getFunction() != Function::Convert || !isHalf(dtypeOf(map.getOperand(0)))
            : !kernel || !llvm::hasNItemsOrLess(kernel.getOps(), longestWidening) ||
                  !llvm::all_of(kernel.getOps(), llvm::IsaPred<LoadOp, MapOp, YieldOp>))
      return;
    for (mlir::Operation *user : llvm::to_vector(source->getUsers()))
      if (auto load = dyn_cast<LoadOp>(user); load && mayReadNarrow(load)) {
        mlir::Block *body = load->getBlock();
        readNarrow(load, valueOf(buildAt(source, load)));
        // What the product does not yield would keep its operands from fusing.
        for (mlir::Operation &op : llvm::make_early_inc_range(llvm::reverse(*body)))
          if (isa<LoadOp, MapOp>(op) && op.use_empty())
            op.erase();
      }
  }

  /// One kernel for all of it would have to copy the result of a contraction. On bytes that a
  /// contraction reads, it would spend its time choosing the part.
  bool staysConcat(mlir::Operation *op) const {
    auto isContraction = [&](mlir::Value part) {
      return part.hasOneUse() && part.getParentBlock() == op->getBlock() &&
             epilogues.lookup(part.getDefiningOp()) != 0;
    };
    auto isFactor = [](mlir::Operation *user) { return user->getParentOfType<DotOp>(); };
    return isa<ConcatOp>(op) && !fusesOnlyViews &&
           (hasManyParts(op) || llvm::any_of(cast<ConcatOp>(op).getParts(), isContraction) ||
            (isByte(dtypeOf(op->getResult(0))) && llvm::any_of(op->getUsers(), isFactor)));
  }

  void inlineConstant(mlir::Value value) {
    std::optional<Array> array = constantOf(value);
    if (!array || !tensorOf(value).uniformValue())
      return;
    for (LoadOp load : distinctLoadsOf(value))
      if (!load->getParentOfType<DotOp>()) {
        builder.moveBefore(load);
        builder.replace(load, constant(Array::borrow(array->dtype(), {}, array->data(), nullptr)));
      }
  }

  /// Takes from `loads` those that run along the last axis, if together they would gather its
  /// elements several times, as the layers do that share a position bias.
  void keepForRereaders(TransposeOp op, SmallVector<LoadOp> &loads) const {
    Tensor result = tensorOf(op);
    if (fusesOnlyViews || proves(le(result.dim(-1), 1)) ||
        product(shapeOf(op.getInput()).drop_front(op.getPermutation().back() + 1)) == 1)
      return;
    auto runsAlong = [](LoadOp load) {
      mlir::Operation *loop = load->getParentOfType<FoldOp>();
      mlir::ValueRange indices = (loop ? loop : kernelOf(load))->getRegion(0).getArguments();
      return !load->getParentOfType<DotOp>() && !symbolsIn(indices).empty() &&
             strideIn(simplify(load.getAddress()), symbolsIn(indices).back()) == Dim(1);
    };
    double runs = 0;
    for (LoadOp load : llvm::make_filter_range(loads, runsAlong))
      runs += countRuns(load, kernelOf(load), /*isHoisted=*/false, cost);
    if (runs < fewestRereads * cost.typicalCount(result.shape()))
      return;
    // This comes last, since it walks the whole chain of views.
    mlir::Value source = lookThrough<traits::View>(op);
    if (tensorOf(source).count() == result.count() && !storedConstantOf(source))
      llvm::erase_if(loads, runsAlong);
  }

  /// A view is free, unless it leaves an index that is too large, or a contraction without the
  /// layout that its kernel reads.
  void inlineView(ElementSource view, LoadOp load) {
    auto dot = load->getParentOfType<DotOp>();
    Tensor element = buildAt(view, load);
    if (auto inner = valueOf(element).getDefiningOp<LoadOp>()) {
      auto isLarge = [](Dim dim) { return dim.complexity() > largestIndexComplexity; };
      if (llvm::any_of(inner.getIndex(), isLarge) || (dot && !dot.accepts(load, inner)))
        return inner.erase();
    } else if (dot) {
      return; // The element is dead, and goes at the end of the pass.
    }
    builder.moveBefore(load);
    builder.replace(load, element);
  }

  bool shouldInline(mlir::Operation *op, ArrayRef<LoadOp> loads) {
    if (fusesOnlyViews || hasManyParts(op))
      return false;
    if (auto map = dyn_cast<MapOp>(op); map && (dequantizes(op) || cost.isCheapToRecompute(map)))
      return llvm::none_of(loads, [](LoadOp load) { return load->getParentOfType<DotOp>(); });
    // In another block, a kernel may run many times.
    auto fits = [&](LoadOp load) {
      mlir::Operation *reader = kernelOf(load);
      return !load->getParentOfType<DotOp>() && reader->getBlock() == op->getBlock() &&
             sizes.lookup(reader) <= mostOpsInKernel;
    };
    if (!llvm::all_of(loads, fits) || loads.size() > mostPasses)
      return false;
    mlir::Operation *kernel = kernelOf(loads.front());
    if (llvm::any_of(loads, [&](LoadOp load) { return kernelOf(load) != kernel; }))
      return isa<MapOp>(op) && !epilogues.lookup(op) && cost.isCheapToDerive(cast<MapOp>(op)) &&
             repeatsNothing(op, loads);
    int consumer = epilogues.lookup(kernel);
    if (int producer = epilogues.lookup(op))
      return producer == consumer && loads.size() == 1 && loads.front()->getParentOp() == kernel;
    if (isReduction(op) && consumer)
      return false;
    if (loads.size() > 1 && (isReduction(op) || !cost.isCheapToRepeat(op)))
      return false;

    // Threads share a kernel by its rows, so neither side may leave the other too few.
    ArrayRef<Dim> own = shapeOf(op->getResult(0));
    ArrayRef<Dim> results = shapeOf(kernel->getResult(0));
    if (isReduction(op) && !cost.feedsThreads(own) && cost.needsThreads(results))
      return false;
    if (isReduction(op) && loads.front()->getParentOfType<FoldOp>() && cost.isCheapToStore(op))
      return false;
    return repeatsNothing(op, loads);
  }

  /// Whether each of `loads` reads an element of `op` once.
  bool repeatsNothing(mlir::Operation *op, ArrayRef<LoadOp> loads) const {
    return llvm::all_of(loads, [&](LoadOp load) {
      mlir::Operation *kernel = kernelOf(load);
      // A branch may be one of two halves of a concatenation, as in a rotary embedding.
      bool isInBranch =
          isa<IfOp>(load->getParentOp()) && isa<MapOp>(op) && cost.isCheapToRepeat(op);
      return countRuns(load, kernel, !epilogues.lookup(kernel), cost) / (isInBranch ? 2 : 1) <=
             cost.typicalCount(shapeOf(op->getResult(0))) * mostRunsOfElement;
    });
  }

  Builder builder;
  const CostModel &cost;
  DenseMap<mlir::Operation *, int> epilogues;
  /// How many elements have been built into each kernel.
  DenseMap<mlir::Operation *, int> sizes;
  bool fusesOnlyViews;
};

void makeKernels(mlir::func::FuncOp function, const CostModel &cost, bool fusesOnlyViews) {
  {
    SmallVector<mlir::Operation *> ops = tensorOpsOf(function);
    Fuser fuser(function, ops, cost, fusesOnlyViews);
    for (mlir::Operation *op : llvm::reverse(ops))
      fuser.visit(op);
  }
  removeDeadOps(function);
  assembleConcats(function);
}

} // namespace

void fuse(mlir::func::FuncOp function, const PassContext &context) {
  makeKernels(function, context.cost, false);
}
void fuseViews(mlir::func::FuncOp function, const PassContext &context) {
  makeKernels(function, context.cost, true);
}

} // namespace tenon
