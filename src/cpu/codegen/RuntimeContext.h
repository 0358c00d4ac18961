#pragma once

#include "core/Tensor.h"
#include "cpu/codegen/Code.h"

namespace tenon::cpu {

/// Emits the uses of a `TenonContext`, the runtime's side of a call.
class RuntimeContext {
public:
  explicit RuntimeContext(Val pointer) : code(pointer.code()), pointer(pointer) {}

  Val status();
  Val threads();
  Val weights();
  Val inputData(int64_t input);
  Val inputDim(int64_t input, int64_t axis);

  void setKernel(int64_t number);
  void parallelFor(llvm::Function *task, Val arguments, Val count, Val grain);
  void extendState(int64_t input, Val length);
  void slideState(int64_t input, Val count);
  void saveState(int64_t input, Val starts, Val count, Val length);
  Val reserve(Val chunk, Val bytes);
  Val allocateOutput(int64_t output, Val bytes);
  void shapeOutput(int64_t output, ArrayRef<Val> shape);
  /// `text` is a pointer to what `textOf` made.
  void fail(int64_t status, Val text, ArrayRef<Val> values);
  /// A function of the C library, by its `TENON_MATH_` number, of one or two doubles.
  Val math(int64_t function, ArrayRef<Val> operands);
  void argsort(Val keys, Val positions, Val rows, Val length, Val count);

private:
  Val field(size_t offset);
  /// Calls the function at `offset`, with the context and `operands`.
  Val call(size_t offset, llvm::Type *result, ArrayRef<Val> operands);

  Code &code;
  Val pointer;
};

/// `message` after the name of the user's `node`, as the constant that `RuntimeContext::fail`
/// takes.
llvm::Constant *textOf(llvm::Module &module, StringRef node, const Message &message);

} // namespace tenon::cpu
