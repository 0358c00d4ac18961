#pragma once

#include "frontend/Import.h"
#include "frontend/importer/Keeping.h"
#include "frontend/onnx/Paths.h"
#include "frontend/ops/Value.h"
#include "support/Reporter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <set>

namespace tenon {

/// Applies the rule of each node that the outputs need, in order, to the current builder.
class GraphImporter {
public:
  GraphImporter(const Source &source, mlir::func::FuncOp function, ArrayRef<mlir::Value> outputs,
                const ImportOptions &options, Reporter &reporter, Inferences *inferences);

  bool needs(mlir::Operation *op) const { return needed.contains(op); }
  Values importFunction(ArrayRef<Value> arguments, Tensor givenDraws);

private:
  using Nodes = ArrayRef<mlir::Operation *>;

  /// An error whose message names its node already.
  class NodeError : public Error {
  public:
    using Error::Error;
  };

  struct Fork {
    Tensor condition;
    /// Absent at an `If`.
    std::optional<onnx::Undecided> question;

    /// What holds on one of the two paths.
    Condition conditionOf(bool isThen) const;
  };

  // GraphImporter.cpp
  void markNeeded();
  /// The values that the inputs `positionsOf(node)` of any node are computed from, short of shapes.
  DenseSet<mlir::Value> sourcesOf(function_ref<Axes(mlir::Operation *)> positionsOf) const;
  void markSizes();
  void measureDistances();
  Values importBlock(mlir::Block &block, ArrayRef<Value> arguments, ArrayRef<mlir::Value> results);
  Values importRegion(mlir::Region &region, ArrayRef<Value> arguments);
  /// `kept` are the values that are read after the `given` nodes.
  Values importNodes(Nodes given, ArrayRef<mlir::Value> kept);
  void importNode(mlir::Operation *op);
  Values applyRule(mlir::Operation *op, ArrayRef<Value> inputs);
  void define(mlir::Value name, const Value &value);
  void define(mlir::Operation *op, ArrayRef<Value> results);
  void compareWithDeclaredType(mlir::Operation *op, mlir::Value declared, const Value &inferred);
  void compareWithDeclaration(mlir::Operation *op, mlir::Value declared, Tensor inferred);
  Values lookUp(mlir::ValueRange sources) const;
  /// The node, and the types of its inputs.
  std::string introduce(mlir::Operation *op) const;
  void warnOnce(const std::string &message);

  // KeptNodes.cpp
  Values importKept(mlir::Operation *op);
  /// Builds the node again, in a function whose `arguments` stand for the `outer` inputs.
  Tensors defineKept(mlir::Operation *op, ArrayRef<Value> outer, ArrayRef<Tensor> arguments);
  SmallVector<KeptCall::Declared> declaredResults(mlir::Operation *op) const;

  // Forks.cpp. The fork is at the first of `nodes`.
  /// Imports a node that has asked `question`, or else an `If` whose own rule has failed, with as
  /// many of the nodes after it as that takes. Returns how many nodes it has imported.
  /// It may put the later ones in another order.
  size_t importFork(llvm::MutableArrayRef<mlir::Operation *> nodes, ArrayRef<mlir::Value> kept,
                    std::optional<onnx::Undecided> question = {});
  /// Takes more nodes into both paths until they can join. `isThen` says where an error came from.
  /// Those after the first `affected` do not depend on the fork.
  size_t joinPaths(const Fork &fork, Nodes nodes, size_t affected, ArrayRef<mlir::Value> kept,
                   bool &isThen);
  Values importPath(const Fork &fork, bool isThen, Nodes nodes, ArrayRef<mlir::Value> kept);
  /// Lets paths that end with `last` join, whatever the ranks of the model's outputs among them.
  void hideVaryingRanks(ArrayRef<mlir::Value> names, Values &results, mlir::Operation *last);

  const Source &source;
  mlir::func::FuncOp function;
  SmallVector<mlir::Value> outputs;
  Reporter &reporter;
  Inferences *inferences;
  DenseSet<mlir::Operation *> needed;
  /// The values that some size is computed from.
  DenseSet<mlir::Value> sizes;
  /// Those that the condition of a branch is computed from.
  DenseSet<mlir::Value> conditions;
  /// The length of the longest chain of nodes from each node to an output.
  DenseMap<mlir::Operation *, int64_t> distances;
  /// The constants that become parameters, with their names.
  DenseMap<mlir::Operation *, StringRef> parameters;
  DenseMap<mlir::Value, Value> values;
  Tensor draws;
  /// The forks around this place, outermost first, and what the nodes after their paths read.
  SmallVector<mlir::Operation *> openForks;
  DenseSet<mlir::Value> readAfterPaths;
  /// Whether an `If` or a fork around this place can take in more nodes, if ranks differ here.
  bool canRejoinLater = false;
  /// The rank that each output has on the first path that gave it, and those that differ from that.
  DenseMap<mlir::Value, int64_t> outputRanks;
  DenseSet<mlir::Value> varyingOutputs;
  /// Counts each import of a node; those in branches and loops may be imported several times.
  int64_t steps = 0;
  bool hasContradiction = false;
  bool hasStaleType = false;
  std::set<std::string> warnings;
};

} // namespace tenon
