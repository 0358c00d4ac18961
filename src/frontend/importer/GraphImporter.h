#pragma once

#include "formats/Source.h"
#include "frontend/ops/Value.h"
#include "support/Reporter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <set>

namespace tenon {

/// Applies the rule of each node that the outputs need, in order, to the current builder.
class GraphImporter {
public:
  GraphImporter(const Source &source, mlir::func::FuncOp function, ArrayRef<mlir::Value> outputs,
                Reporter &reporter);

  bool needs(mlir::Operation *op) const { return needed.contains(op); }
  Values importFunction(ArrayRef<Value> arguments);

private:
  using Nodes = ArrayRef<mlir::Operation *>;

  /// An error whose message names its node already.
  class NodeError : public Error {
  public:
    using Error::Error;
  };

  // GraphImporter.cpp
  void markNeeded();
  void markSizes();
  Values importBlock(mlir::Block &block, ArrayRef<Value> arguments, ArrayRef<mlir::Value> results);
  Values importRegion(mlir::Region &region, ArrayRef<Value> arguments);
  /// `kept` are the values that are read after `nodes`.
  Values importNodes(Nodes nodes, ArrayRef<mlir::Value> kept);
  void importNode(mlir::Operation *op);
  void define(mlir::Value name, const Value &value);
  void define(mlir::Operation *op, ArrayRef<Value> results);
  void compareWithDeclaration(mlir::Operation *op, mlir::Value declared, Tensor inferred);
  Values lookUp(mlir::ValueRange sources) const;
  /// The node, and the types of its inputs.
  std::string introduce(mlir::Operation *op) const;
  void warnOnce(const std::string &message);

  // UnevenBranches.cpp
  /// Imports the `If` that starts `nodes`, whose own rule has failed, with as many of the nodes
  /// after it as that takes. Returns how many nodes it has imported.
  size_t importUnevenIf(Nodes nodes, ArrayRef<mlir::Value> kept);
  /// Imports one branch of the `If` that starts `nodes`, and the other nodes, as one list.
  Values importPath(Nodes nodes, bool isThen, ArrayRef<mlir::Value> kept);

  const Source &source;
  mlir::func::FuncOp function;
  SmallVector<mlir::Value> outputs;
  Reporter &reporter;
  DenseSet<mlir::Operation *> needed;
  /// The values that some size is computed from.
  DenseSet<mlir::Value> sizes;
  DenseMap<mlir::Value, Value> values;
  /// Counts each import of a node; those in branches and loops may be imported several times.
  int64_t steps = 0;
  bool hasContradiction = false;
  std::set<std::string> warnings;
};

} // namespace tenon
