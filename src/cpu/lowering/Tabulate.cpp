#include "core/Quantization.h"
#include "core/builder/Builder.h"
#include "cpu/lowering/Passes.h"
#include "interpreter/Interpreter.h"
#include "interpreter/arrays/Arrays.h"
#include "transforms/Passes.h"

#include "llvm/ADT/MapVector.h"

namespace tenon::cpu {
namespace {

/// The scalars of one block that are functions of a single byte, with their value at each.
class FunctionsOfBytes {
public:
  FunctionsOfBytes(mlir::Block &block, const CostModel &cost) : cost(cost) {
    for (mlir::Operation &op : block)
      if (isa<MapOp, LoadOp>(op))
        visit(&op);
  }

  void replaceCostly(Builder &builder, mlir::Operation *outermost) {
    for (auto &[value, function] : llvm::reverse(functions)) {
      mlir::Operation *op = value.getDefiningOp();
      if (value.use_empty()) {
        op->erase();
      } else if (isByte(dtypeOf(value)) && CostModel::prefersLookup(function.cost)) {
        builder.moveBefore(outermost);
        Tensor table = constant(function.values);
        builder.moveBefore(op);
        builder.replace(
            op, table.at(bind(convert(bitcast(tensorOf(function.byte), DType::U8), DType::I64))));
      }
    }
  }

private:
  struct FunctionOfByte {
    mlir::Value byte;
    Array values;
    double cost = 0;
  };

  void visit(mlir::Operation *op) {
    mlir::Value result = op->getResult(0);
    if (std::optional<FunctionOfByte> function = compose(dyn_cast<MapOp>(op))) {
      functions[result] = *function;
    } else if (isByte(dtypeOf(result))) {
      Array all = Array::ofIntegers(DType::U8, {tableSize}, llvm::to_vector(llvm::seq(tableSize)));
      functions[result] = {result, all.viewed(dtypeOf(result), all.shape())};
    }
  }

  std::optional<FunctionOfByte> compose(MapOp op) const {
    // A division may fail for a byte that never comes.
    if (!op || (!isFloat(dtypeOf(op)) &&
                llvm::is_contained({Function::Div, Function::Rem}, op.getFunction())))
      return std::nullopt;
    FunctionOfByte result;
    SmallVector<Array> operands;
    for (mlir::Value input : op.getInputs()) {
      if (std::optional<Array> number = constantOf(input)) {
        operands.push_back(*number);
        continue;
      }
      const auto *known = functions.find(input);
      if (known == functions.end() || (result.byte && result.byte != known->second.byte))
        return std::nullopt;
      result.byte = known->second.byte;
      result.cost = std::max(result.cost, known->second.cost);
      operands.push_back(known->second.values);
    }
    if (!result.byte)
      return std::nullopt;
    for (Array &operand : operands)
      operand = arrays::broadcast(operand, {tableSize});
    result.values = arrays::map(op.getFunction(), operands, dtypeOf(op));
    result.cost += cost.instructions(op);
    return result;
  }

  const CostModel &cost;
  llvm::MapVector<mlir::Value, FunctionOfByte> functions;
};

} // namespace

void tabulate(mlir::func::FuncOp function, const PassContext &context) {
  Builder builder(function, evaluateOp);
  SmallVector<GenerateOp> kernels;
  function.walk([&](GenerateOp kernel) { kernels.push_back(kernel); });
  for (GenerateOp kernel : kernels)
    FunctionsOfBytes(kernel.getBody().front(), context.cost)
        .replaceCostly(builder, function.front().findAncestorOpInBlock(*kernel));
  removeDeadOps(function);
}

} // namespace tenon::cpu
