#include "cpu/codegen/RuntimeContext.h"

#include "tenon/abi.h"

#include "llvm/IR/Module.h"

namespace tenon::cpu {

static Val callPointer(Val function, llvm::Type *result, ArrayRef<Val> operands) {
  auto types = llvm::map_to_vector(operands, std::mem_fn(&Val::type));
  SmallVector<llvm::Value *> values(operands.begin(), operands.end());
  Code &code = function.code();
  return code.val(code.CreateCall(llvm::FunctionType::get(result, types, false), function, values));
}

Val RuntimeContext::field(size_t offset) {
  return code.load(code.getPtrTy(), code.atByte(pointer, static_cast<int64_t>(offset)));
}

Val RuntimeContext::call(size_t offset, llvm::Type *result, ArrayRef<Val> operands) {
  Vals all = {pointer};
  llvm::append_range(all, operands);
  return callPointer(field(offset), result, all);
}

Val RuntimeContext::status() {
  llvm::LoadInst *load = code.CreateAlignedLoad(
      code.getInt64Ty(), code.atByte(pointer, offsetof(TenonContext, status)), llvm::Align(8));
  load->setAtomic(llvm::AtomicOrdering::Monotonic);
  return code.val(load);
}

Val RuntimeContext::threads() {
  return code.load(code.getInt64Ty(), code.atByte(pointer, offsetof(TenonContext, threads)));
}

Val RuntimeContext::weights() { return field(offsetof(TenonContext, weights)); }

Val RuntimeContext::inputData(int64_t input) {
  int64_t offset = input * int64_t{sizeof(TenonArgument)} + int64_t{offsetof(TenonArgument, data)};
  return code.load(code.getPtrTy(), code.atByte(field(offsetof(TenonContext, inputs)), offset));
}

Val RuntimeContext::inputDim(int64_t input, int64_t axis) {
  int64_t offset = input * int64_t{sizeof(TenonArgument)} + int64_t{offsetof(TenonArgument, shape)};
  Val shape =
      code.load(code.getPtrTy(), code.atByte(field(offsetof(TenonContext, inputs)), offset));
  return code.load(code.getInt64Ty(), code.atByte(shape, 8 * axis));
}

void RuntimeContext::setKernel(int64_t number) {
  code.store(code.word(number), code.atByte(pointer, offsetof(TenonContext, kernel)));
}

void RuntimeContext::parallelFor(llvm::Function *task, Val arguments, Val count, Val grain) {
  call(offsetof(TenonContext, parallelFor), code.getVoidTy(),
       {code.val(task), arguments, count, grain});
}

void RuntimeContext::extendState(int64_t input, Val length) {
  call(offsetof(TenonContext, extendState), code.getVoidTy(), {code.word(input), length});
}

void RuntimeContext::slideState(int64_t input, Val count) {
  call(offsetof(TenonContext, slideState), code.getVoidTy(), {code.word(input), count});
}

void RuntimeContext::saveState(int64_t input, Val starts, Val count, Val length) {
  call(offsetof(TenonContext, saveState), code.getVoidTy(),
       {code.word(input), starts, count, length});
}

Val RuntimeContext::reserve(Val chunk, Val bytes) {
  return call(offsetof(TenonContext, reserve), code.getPtrTy(), {chunk, bytes});
}

Val RuntimeContext::allocateOutput(int64_t output, Val bytes) {
  return call(offsetof(TenonContext, allocateOutput), code.getPtrTy(), {code.word(output), bytes});
}

void RuntimeContext::shapeOutput(int64_t output, ArrayRef<Val> shape) {
  call(offsetof(TenonContext, shapeOutput), code.getVoidTy(),
       {code.word(output), code.word(std::ssize(shape)), code.stackArrayOf(shape)});
}

void RuntimeContext::fail(int64_t status, Val text, ArrayRef<Val> values) {
  call(offsetof(TenonContext, fail), code.getVoidTy(),
       {code.word(status), text, code.stackArrayOf(values), code.word(std::ssize(values))});
}

Val RuntimeContext::math(int64_t function, ArrayRef<Val> operands) {
  Val table = field(operands.size() == 1 ? offsetof(TenonContext, unaryMath)
                                         : offsetof(TenonContext, binaryMath));
  return callPointer(code.load(code.getPtrTy(), code.atByte(table, 8 * function)),
                     code.getDoubleTy(), operands);
}

void RuntimeContext::argsort(Val keys, Val positions, Val rows, Val length, Val count) {
  call(offsetof(TenonContext, argsort), code.getVoidTy(), {keys, positions, rows, length, count});
}

llvm::Constant *textOf(llvm::Module &module, StringRef node, const Message &message) {
  std::string text;
  for (auto [position, piece] : llvm::enumerate(message.pieces)) {
    std::string part = position == 0 && !node.empty() ? format("{0}: {1}", node, piece) : piece;
    // A zero byte in a user's name would end a piece early.
    llvm::replace(part, '\0', '?');
    text += part + '\0';
  }
  llvm::Constant *bytes = llvm::ConstantDataArray::getString(module.getContext(), text, false);
  return new llvm::GlobalVariable(module, bytes->getType(), /*isConstant=*/true,
                                  llvm::GlobalValue::PrivateLinkage, bytes, "text");
}

} // namespace tenon::cpu
