#include "core/ir/Call.h"

#include "cpu/kernels/BodyEmitter.h"
#include "cpu/kernels/Kernels.h"
#include "tenon/op.h"

#include "llvm/IR/Module.h"

namespace tenon::cpu {

/// Unlike those of `Code::stackArrayOf`, several of these can be in use at once.
static Val arrayOf(Code &code, ArrayRef<Val> words) {
  Val array = code.stackArray(code.getInt64Ty(), std::ssize(words));
  for (auto [position, word] : llvm::enumerate(words))
    code.store(word, code.atByte(array, 8 * static_cast<int64_t>(position)));
  return array;
}

Launch emitCall(Kernel kernel, EmitContext &context) {
  auto op = cast<CallOp>(*kernel);
  Task task(context, "call");
  BodyEmitter body(task);
  Code &code = task.code;

  static_assert(sizeof(TenonOpTensor) == 4 * sizeof(int64_t));
  auto addTensor = [&](Vals &words, Val data, ArrayRef<Dim> shape, int64_t dtype) {
    Vals sizes = llvm::map_to_vector<4>(shape, [&](Dim dim) { return body.index(dim); });
    words.append({data, arrayOf(code, sizes), code.word(std::ssize(shape)), code.word(dtype)});
  };
  Vals inputs, outputs;
  for (mlir::Value input : tensorsIn(op.getArguments()))
    addTensor(inputs, task.capture(input), shapeOf(input), static_cast<int64_t>(dtypeOf(input)));
  ArrayRef<Dim> dims = op.getDims();
  for (auto [dtype, start, rank] : llvm::zip_equal(op.getDtypes(), op.getStarts(), op.getRanks())) {
    addTensor(outputs, body.pointerTo(op, start), dims.take_front(rank), dtype);
    dims = dims.drop_front(rank);
  }

  // Tenon's own symbols give way, so that any name is free for the user's function.
  llvm::GlobalValue *own = context.module.getNamedValue(op.getCallee());
  if (own && !own->isDeclaration())
    own->setName(op.getCallee() + ".own");
  llvm::FunctionCallee callee = context.module.getOrInsertFunction(
      op.getCallee(), code.getInt32Ty(), code.getPtrTy(), code.getPtrTy());
  llvm::CallInst *call = code.CreateCall(callee, {arrayOf(code, inputs), arrayOf(code, outputs)});
  call->addFnAttr(llvm::Attribute::NoBuiltin);
  Val status = code.val(code.CreateSExt(call, code.getInt64Ty()));
  task.failIf(~isEqual(status, 0), op.getLoc(),
              Message("the C function '{}' failed with the status {}",
                      {Message(op.getCallee()), Message(Dim::fresh("status"))}),
              [&] { return Vals{status}; });
  return task.finish(1, 1);
}

} // namespace tenon::cpu
