#pragma once

#include "Printers.h"
#include "core/builder/Builder.h"
#include "interpreter/Interpreter.h"

#include "mlir/IR/Verifier.h"

namespace tenon::test {

/// A function of the core dialect, built through `Tensor.h` and verified.
class Program {
public:
  using Body = function_ref<Tensors(ArrayRef<Tensor> inputs)>;

  Program(ArrayRef<Input> inputs, Body body) {
    context.loadDialect<TenonDialect, mlir::func::FuncDialect>();
    module = mlir::ModuleOp::create(mlir::UnknownLoc::get(&context));
    Builder builder(*module, "main", inputs, evaluateOp);
    Tensors outputs = body(builder.inputs());
    std::vector<std::string> names;
    for (size_t position = 0; position < outputs.size(); ++position)
      names.push_back(tenon::format("y{0}", position));
    function = builder.finish(outputs, names);
    if (mlir::failed(mlir::verify(*module)) || mlir::failed(verifySymbols(function)))
      fail<InternalError>("the builder made invalid IR:\n{0}", text());
  }

  std::vector<Array> run(ArrayRef<Array> inputs) const { return interpret(function, inputs); }

  template <typename Op> int64_t count() const {
    int64_t found = 0;
    module.get().walk([&](Op) { ++found; });
    return found;
  }

  std::string text() const { return tenon::format("{0}", *module.get().getOperation()); }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> module;
  mlir::func::FuncOp function;
};

/// Inputs of `dtype` with these shapes.
inline std::vector<Input> inputsOf(ArrayRef<Dims> shapes, DType dtype = DType::F32) {
  std::vector<Input> inputs;
  for (const Dims &shape : shapes)
    inputs.push_back({tenon::format("x{0}", inputs.size()), dtype, shape});
  return inputs;
}

/// Interprets `body` on arrays whose every size is a symbol of its own, so that nothing folds.
inline Array compute(ArrayRef<Array> arrays, function_ref<Tensor(ArrayRef<Tensor>)> body) {
  std::vector<Input> inputs;
  for (const Array &array : arrays) {
    Input &input = inputs.emplace_back(Input{tenon::format("x{0}", inputs.size()), array.dtype()});
    for (int64_t axis : llvm::seq(array.rank()))
      input.shape.push_back(Dim::symbol(tenon::format("{0}.{1}", input.name, axis)));
  }
  return Program(inputs, [&](ArrayRef<Tensor> x) { return Tensors{body(x)}; }).run(arrays)[0];
}

} // namespace tenon::test
