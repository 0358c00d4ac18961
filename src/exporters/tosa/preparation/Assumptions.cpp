#include "exporters/tosa/preparation/Assumptions.h"

#include "core/builder/Builder.h"
#include "core/ir/Declared.h"
#include "exporters/tosa/preparation/Guards.h"
#include "transforms/Passes.h"
#include "transforms/Traversal.h"

#include "llvm/ADT/SetVector.h"

namespace tenon::tosa {
namespace {

using mlir::func::FuncOp;

class Assumptions {
public:
  explicit Assumptions(FuncOp function)
      : function(function), builder(function, nullptr), facts(builder.facts()), guards(builder) {}

  void takeRequirements() {
    for (mlir::Operation &op : function.front()) {
      if (auto requirement = dyn_cast<RequireOp>(op)) {
        assume(requirement.getCondition());
        if (requirement.isOnInputs())
          conditions.push_back(format("{0}", requirement.getCondition()));
      }
      // A long expression was given a symbol of its own.
      if (auto bind = dyn_cast<BindOp>(op))
        if (auto value = bind.getInput().getDefiningOp<FromDimsOp>())
          assume(eq(symbolOf(bind), value.getValues().front()));
    }
  }

  /// TOSA has no empty tensors. That is used only where it makes a size simpler, such as that of
  /// `x[1:]`, so that most modules are right for a dim of 0 too.
  void takePositiveDims() {
    llvm::SetVector<Dim> sizes;
    for (mlir::Operation *op : tensorOpsOf(function))
      for (mlir::Value result : tensorsIn(op->getResults()))
        sizes.insert_range(shapeOf(result));
    Dims helpful;
    Facts all = facts;
    for (mlir::Value argument : function.getArguments())
      for (Dim dim : shapeOf(argument))
        if (all.prove(ge(dim, 1)) == Proof::Unknown) {
          all.assume(ge(dim, 1));
          helpful.push_back(dim);
        }
    sizes.remove_if([&](Dim size) { return all.simplify(size) == facts.simplify(size); });
    for (Dim dim : helpful)
      if (llvm::any_of(sizes, [&](Dim size) { return size.mentions(dim); })) {
        assume(ge(dim, 1));
        conditions.push_back(format("{0}", ge(dim, 1)));
      }
  }

  void takeDeclaredShapes(Reporter &reporter) {
    if (llvm::none_of(yieldedBy(function.getBody()), showsFailure))
      return;
    DenseSet<Dim> counts = countedSymbols();
    for (auto [position, result] : llvm::enumerate(yieldedBy(function.getBody()))) {
      auto declared =
          function.getResultAttrOfType<mlir::DenseI64ArrayAttr>(position, declaredAttribute);
      if (!declared)
        continue;
      bool isUsed = false;
      for (auto [dim, size] : llvm::zip_equal(shapeOf(result), declared.asArrayRef()))
        if (size >= 0 && llvm::none_of(dim.symbols(), [&](Dim x) { return counts.contains(x); }))
          isUsed |= !dim.constant() && fix(dim, size, &function.front());
      if (isUsed)
        reporter.warn(format(
            "the shape of the output '{0}' depends on the values of an input; the module gives NaN "
            "unless they give the shape that the model declares",
            function.getResultAttrOfType<mlir::StringAttr>(position, nameAttribute).getValue()));
    }
    for (IfOp op : llvm::reverse(llvm::to_vector(function.getOps<IfOp>())))
      chooseBranch(op);
  }

  void rewrite() {
    guards.test(function);
    function.getBody().walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation *op) {
      if (auto requirement = dyn_cast<RequireOp>(op)) {
        // One that fails marks its block, in which nothing need be valid.
        if (!requirement.isOnInputs() && !isInScalarBody(op) &&
            facts.prove(requirement.getCondition()) != Proof::No)
          op->erase();
        return mlir::WalkResult::skip();
      }
      mapDims(op, [&](Dim dim) { return simplified(dim); });
      for (mlir::Region &region : op->getRegions())
        for (mlir::Value argument : tensorsIn(region.getArguments()))
          argument.setType(builder.type(
              llvm::map_to_vector(shapeOf(argument), [&](Dim dim) { return simplified(dim); }),
              dtypeOf(argument)));
      builder.linkSymbols(op);
      return mlir::WalkResult::advance();
    });
    guards.apply(function);
    function.setType(builder.ops().getFunctionType(function.getArgumentTypes(),
                                                   yieldedBy(function.getBody()).getTypes()));
  }

  std::vector<std::string> conditions;

private:
  void assume(Condition condition) {
    if (facts.prove(condition) == Proof::Unknown)
      facts.assume(condition);
  }

  Dim simplified(Dim dim) const {
    Dim simple = facts.simplify(fixed.lookup_or(dim, dim));
    for (auto [given, size] : fixed)
      if (!simple.constant() && facts.simplify(given) == simple)
        return size;
    return simple;
  }

  /// Returns false if `dim` cannot be `size`.
  bool fix(Dim dim, int64_t size, mlir::Block *block) {
    if (facts.prove(eq(simplified(dim), size)) == Proof::No)
      return false;
    assume(eq(dim, size));
    guards.add(block, eq(dim, size));
    // The facts cannot solve every equation.
    fixed[dim] = size;
    return true;
  }

  /// The symbols that count elements, as that of NonZero does. They differ from one input to the
  /// next, whatever a model declares.
  DenseSet<Dim> countedSymbols() {
    DenseSet<mlir::Operation *> counting;
    DenseSet<Dim> symbols;
    for (mlir::Operation &op : function.front()) {
      op.walk([&](mlir::Operation *inner) {
        auto sum = dyn_cast<ReduceOp>(inner);
        if (isa<WhileOp>(inner) ||
            (sum && sum.getFunction() == Function::Add && isInteger(dtypeOf(sum))) ||
            llvm::any_of(inner->getOperands(),
                         [&](mlir::Value x) { return counting.contains(x.getDefiningOp()); }))
          counting.insert(&op);
      });
      if (counting.contains(&op))
        symbols.insert_range(symbolsIn(op.getResults()));
    }
    return symbols;
  }

  /// Whether `branch` can give the sizes that the results of its op have been fixed to.
  bool canGive(mlir::Region &branch) {
    for (auto [value, result] : llvm::zip(yieldedBy(branch), branch.getParentOp()->getResults()))
      for (auto [dim, wanted] : llvm::zip_equal(shapeOf(value), shapeOf(result))) {
        std::optional<int64_t> size = simplified(wanted).constant();
        builder.moveBefore(branch.getParentOp());
        bool isInner = llvm::none_of(dim.symbols(), [&](Dim x) { return builder.isVisible(x); });
        if (size && dim != wanted && isInner && !fix(dim, *size, &branch.front()))
          return false;
      }
    return llvm::all_of(llvm::reverse(llvm::to_vector(branch.getOps<IfOp>())),
                        [&](IfOp inner) { return chooseBranch(inner); });
  }

  /// Returns false if neither branch can be taken.
  bool chooseBranch(IfOp op) {
    bool first = canGive(op.getThen()), second = canGive(op.getOtherwise());
    if (first != second) {
      builder.moveBefore(op);
      Tensor given = tensorOf(op.getCondition());
      guards.add(op->getBlock(), first ? given : map(Function::Not, {given}));
      mlir::Operation *truth =
          builder.insert(FromDimsOp::getOperationName(), {}, builder.type({}, DType::Bool),
                         builder.attribute("values", ArrayRef(Dim(first ? 1 : 0))));
      op.getConditionMutable().assign(truth->getResult(0));
    }
    return first || second;
  }

  FuncOp function;
  Builder builder;
  Facts &facts;
  Guards guards;
  DenseMap<Dim, Dim> fixed;
};

} // namespace

std::vector<std::string> assumeRequirements(FuncOp function, Reporter &reporter) {
  Assumptions assumptions(function);
  assumptions.takeRequirements();
  assumptions.takePositiveDims();
  assumptions.takeDeclaredShapes(reporter);
  assumptions.rewrite();
  removeDeadOps(function);
  return assumptions.conditions;
}

} // namespace tenon::tosa
