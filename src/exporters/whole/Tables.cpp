#include "exporters/whole/Tables.h"

#include "core/ir/Call.h"
#include "exporters/whole/Rewriting.h"
#include "interpreter/Interpreter.h"
#include "transforms/Constants.h"
#include "transforms/Traversal.h"

namespace tenon::exporters {
namespace {

/// Enough for the taps of a cubic resize to 4K. Each table makes the module larger.
constexpr int64_t largestTable = 1 << 14;

class Tables {
public:
  /// Call it for each op in turn.
  void note(mlir::Operation *op) {
    if (!isa_and_nonnull<TenonDialect>(op->getDialect()) || isa<CallOp>(op))
      return;
    if (op->getNumResults() != 1 || op->getNumRegions() != 0 || isa<BindOp>(op) ||
        !hasConstantDims(op) || product(shapeOf(op->getResult(0))).offset() > largestTable)
      return;
    if (llvm::all_of(op->getOperands(), [&](mlir::Value x) { return known.contains(x); }))
      known[op->getResult(0)];
  }

  std::optional<Array> evaluate(mlir::Value value) {
    if (!known.contains(value) || constantOf(value))
      return std::nullopt;
    try {
      return elementsOf(value);
    } catch (const Error &) {
      // It may be in a branch that is never taken.
      return std::nullopt;
    }
  }

private:
  Array elementsOf(mlir::Value value) {
    if (std::optional<Array> array = known.lookup(value))
      return *array;
    mlir::Operation *op = value.getDefiningOp();
    Array array = evaluateOp(
        op, llvm::map_to_vector(op->getOperands(), [&](mlir::Value x) { return elementsOf(x); }));
    known[value] = array;
    return array;
  }

  DenseMap<mlir::Value, std::optional<Array>> known;
};

} // namespace

void foldTables(mlir::func::FuncOp function) {
  Builder builder(function, nullptr);
  Tables tables;
  auto fold = [&](mlir::Value value) {
    if (std::optional<Array> array = tables.evaluate(value)) {
      builder.moveBefore(value.getDefiningOp());
      mlir::Value table = valueOf(constant(*array));
      tables.note(table.getDefiningOp());
      value.replaceAllUsesWith(table);
    }
  };
  for (mlir::Operation *op : tensorOpsOf(function)) {
    tables.note(op);
    if (auto lookup = dyn_cast<GatherOp>(op))
      fold(lookup.getIndices());
    else if (auto map = dyn_cast<MapOp>(op);
             map && dtypeOf(map.getInputs().back()) == DType::F64 &&
             (dtypeOf(map) != DType::F64 || map.getFunction() == Function::Sin ||
              map.getFunction() == Function::Cos))
      fold(map);
  }
}

} // namespace tenon::exporters
