#include "exporters/tosa/preparation/Doubles.h"

#include "core/ir/Ops.h"

namespace tenon::tosa {
namespace {

[[noreturn]] void refuse(mlir::Location node, StringRef reason) {
  std::string name = describe(node);
  fail("{0}{1}{2}, and TOSA has no f64; to compute in f32, use --demote f64", name,
       name.empty() ? "" : ": ", reason);
}

bool converts(mlir::Operation *op, bool (*from)(DType), bool (*to)(DType)) {
  auto map = dyn_cast<MapOp>(op);
  return map && map.getFunction() == Function::Convert && from(dtypeOf(map.getOperand(0))) &&
         to(dtypeOf(map));
}

/// Whether the node that makes `value` reads it too. Other nodes of its kind may then share it.
bool isInnerValue(mlir::Value value) {
  return llvm::any_of(value.getUsers(),
                      [&](mlir::Operation *user) { return user->getLoc() == value.getLoc(); });
}

bool isDouble(DType dtype) { return dtype == DType::F64; }
bool isLong(DType dtype) { return isInteger(dtype) && bytesOf(dtype) >= 4; }

} // namespace

void refuseDoubles(mlir::func::FuncOp function) {
  // The values that depend on the elements of an input, and not only on constants and sizes.
  DenseSet<mlir::Value> data;
  for (mlir::BlockArgument argument : function.getArguments()) {
    data.insert(argument);
    auto name = function.getArgAttrOfType<mlir::StringAttr>(argument.getArgNumber(), nameAttribute);
    if (isDouble(dtypeOf(argument)))
      refuse(argument.use_empty() ? argument.getLoc() : argument.user_begin()->getLoc(),
             format("the input '{0}' is f64", name ? name.getValue() : ""));
  }
  for (mlir::Value result : yieldedBy(function.getBody()))
    if (isDouble(dtypeOf(result)))
      refuse(result.getLoc(), "its result is f64");

  DenseSet<mlir::Location> widenIntegers;
  function.getBody().walk([&](mlir::Operation *op) {
    bool readsData = op->getNumRegions() > 0;
    for (mlir::Value operand : tensorsIn(op->getOperands())) {
      if (operand.getDefiningOp() && !data.contains(operand))
        continue;
      readsData = true;
      // Python's numbers are scalars of f64.
      if (isDouble(dtypeOf(operand)) && !shapeOf(operand).empty() && operand.getDefiningOp() &&
          !isInnerValue(operand))
        refuse(operand.getLoc(), "its result is f64");
    }
    if (!readsData)
      return;
    data.insert_range(op->getResults());
    if (auto map = dyn_cast<MapOp>(op);
        map && map.getFunction() == Function::Bitcast && isDouble(dtypeOf(map)))
      fail("{0}: it works on the bits of an f64, which TOSA lacks", describe(op->getLoc()));
    if (converts(op, isLong, isDouble))
      widenIntegers.insert(op->getLoc());
    if (converts(op, isDouble, isLong) && widenIntegers.contains(op->getLoc()))
      refuse(op->getLoc(), "its integers need f64 on the way");
  });
}

} // namespace tenon::tosa
