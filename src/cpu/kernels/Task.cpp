#include "cpu/kernels/Task.h"

#include "cpu/codegen/Instructions.h"
#include "tenon/abi.h"

#include "llvm/IR/Module.h"

namespace tenon::cpu {

llvm::Function *EmitContext::addFunction(StringRef name, llvm::Type *result,
                                         ArrayRef<llvm::Type *> parameters) const {
  auto *function = llvm::Function::Create(llvm::FunctionType::get(result, parameters, false),
                                          llvm::GlobalValue::InternalLinkage, name, module);
  std::string vectorBits = std::to_string(32 * target.floatsInRegister);
  function->addFnAttr("target-cpu", target.baseline);
  function->addFnAttr("tune-cpu", target.tuning);
  function->addFnAttr("prefer-vector-width", vectorBits);
  function->addFnAttr("min-legal-vector-width", vectorBits);
  function->addFnAttr("no-builtins");
  function->setDoesNotThrow();
  return function;
}

void EmitContext::callShared(StringRef name, ArrayRef<Val> arguments,
                             function_ref<void(Code &, ArrayRef<Val>)> emitBody) const {
  Code &caller = arguments.front().code();
  llvm::Function *function = module.getFunction(name);
  if (!function) {
    function = addFunction(name, caller.getVoidTy(),
                           llvm::map_to_vector(arguments, std::mem_fn(&Val::type)));
    Code code(function, target);
    emitBody(code, llvm::map_to_vector(llvm::seq<unsigned>(arguments.size()),
                                       [&](unsigned position) { return code.argument(position); }));
    code.CreateRetVoid();
  }
  caller.CreateCall(function, SmallVector<llvm::Value *>(arguments.begin(), arguments.end()));
}

static llvm::Function *addTask(EmitContext &context, StringRef family) {
  llvm::IRBuilder<> types(context.module.getContext());
  llvm::Type *word = types.getInt64Ty();
  return context.addFunction(family, types.getVoidTy(),
                             {types.getPtrTy(), types.getPtrTy(), word, word, word});
}

Task::Task(EmitContext &context, StringRef family)
    : context(context), code(addTask(context, family), context.target), runtime(code.argument(0)),
      begin(code.argument(2)), end(code.argument(3)), thread(code.argument(4)) {}

Val Task::capture(Capture what) {
  if (auto *found = llvm::find(captures, what); found != captures.end())
    return captured[found - captures.begin()];
  // At the very start, where it comes before any use.
  llvm::IRBuilderBase::InsertPointGuard place(code);
  llvm::BasicBlock &entry = code.function()->getEntryBlock();
  code.SetInsertPoint(&entry, entry.begin());
  llvm::Type *type = code.getPtrTy();
  if (std::holds_alternative<Dim>(what))
    type = code.getInt64Ty();
  captured.push_back(code.load(type, code.atByte(code.argument(1), 8 * std::ssize(captures))));
  captures.push_back(what);
  return captured.back();
}

void Task::failIf(Val condition, mlir::Location location, const Message &message,
                  function_ref<Vals()> emitValues) {
  code.exitIf(condition, [&] {
    Val text = capture(textOf(context.module, describe(location), message));
    runtime.fail(TENON_ABI_CHECK_FAILED, text, emitValues());
    leave();
  });
}

void Task::flushSubnormals() { savedModes = flushToZero(code); }

void Task::leave() {
  if (savedModes)
    setFloatModes(savedModes);
  code.CreateRetVoid();
}

Launch Task::finish(Dim items, Dim grain) {
  leave();
  // A core prefetches past the end of its memory, and would take lines that its neighbour writes.
  constexpr int64_t gap = 4096;
  Dim stride = context.facts.simplify(scratchBytes + gap);
  llvm::replace(captures, Capture(scratchStride), Capture(stride));
  Dim bytes = sharesScratch ? scratchBytes : context.threads * stride - gap;
  return {code.function(), captures, context.facts.simplify(items),
          context.facts.simplify(grainOn(context.threads, items, grain)),
          context.facts.simplify(bytes * clamp(items, 0, 1))};
}

} // namespace tenon::cpu
