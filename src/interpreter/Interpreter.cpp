#include "interpreter/Interpreter.h"

#include "interpreter/Frame.h"

namespace tenon {

std::vector<Array> interpret(mlir::func::FuncOp function, ArrayRef<Array> inputs) {
  check(inputs.size() == function.getNumArguments(), "the model takes {0} inputs, and got {1}",
        function.getNumArguments(), inputs.size());
  SmallVector<std::string> names;
  for (unsigned position : llvm::seq(function.getNumArguments())) {
    auto name = function.getArgAttrOfType<mlir::StringAttr>(position, nameAttribute);
    names.push_back(name ? tenon::format("'{0}'", name.getValue()) : std::to_string(position));
  }
  Frame frame;
  frame.bindInputs(function.front(), inputs, names);
  Frame::Arrays results = frame.run(function.getBody(), inputs);
  return {results.begin(), results.end()};
}

Array evaluateOp(mlir::Operation *op, ArrayRef<Array> operands) {
  Frame frame;
  Array result = frame.evaluate(op, operands)[0];
  frame.checkShape(op->getResult(0), result);
  return result;
}

} // namespace tenon
