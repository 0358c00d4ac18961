/// The entry evaluates sizes, checks requirements, finds memory and launches kernels in order.

#include "cpu/program/Entry.h"

#include "core/builder/Builder.h"
#include "core/ir/Blame.h"
#include "core/ir/State.h"
#include "cpu/program/CheckedDims.h"
#include "cpu/program/KernelLibrary.h"
#include "cpu/program/MemoryPlan.h"
#include "fusion/AssembleConcats.h"
#include "fusion/Ownership.h"
#include "tenon/abi.h"
#include "transforms/Traversal.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

namespace tenon::cpu {
namespace {

/// Far above what the runtime allows, and low enough to spare products with it their checks.
constexpr int64_t mostThreads = 1 << 20;

/// Gives memory of some number of bytes to the kernel whose result is returned, yielded or carried.
using Destination = std::function<Val(Val bytes)>;

/// Also says what was required, and which axes of the inputs are behind that.
Message messageOf(RequireOp op) {
  Condition condition = op.getCondition();
  auto function = op->getParentOfType<mlir::func::FuncOp>();
  Dims shown;
  Message given("");
  for (mlir::BlockArgument input : function.getArguments()) {
    auto name = function.getArgAttrOfType<mlir::StringAttr>(input.getArgNumber(), nameAttribute);
    for (auto [axis, dim] : llvm::enumerate(shapeOf(input))) {
      if (llvm::is_contained(shown, dim) ||
          !(condition.left.mentions(dim) || condition.right.mentions(dim)))
        continue;
      std::string place = name ? format(" from axis {0} of '{1}'", axis, name.getValue()) : "";
      given.append(Message("{}{} = {}{}", {Message(shown.empty() ? "; given: " : ", "),
                                           Message(dim.str()), Message(dim), Message(place)}));
      shown.push_back(dim);
    }
  }
  if (shown.empty())
    return op.getMessage();
  return Message("{} (required: {}{})",
                 {op.getMessage(), Message(format("{0}", condition)), given});
}

/// In halves: every partial sum is interned, and there may be thousands of terms.
Dim sumOf(ArrayRef<Dim> dims) {
  if (dims.size() < 2)
    return dims.empty() ? Dim(0) : dims.front();
  return sumOf(dims.take_front(dims.size() / 2)) + sumOf(dims.drop_front(dims.size() / 2));
}

bool needsCode(mlir::Operation *op) {
  return !has<traits::StoredConstant>(op) && !has<traits::Aliases>(op);
}

llvm::Function *addEntry(EmitContext &context, size_t position) {
  std::string symbol = TENON_ENTRY_SYMBOL + (position ? std::to_string(position) : "");
  llvm::IRBuilder<> types(context.module.getContext());
  llvm::Function *entry = context.addFunction(symbol, types.getInt64Ty(), types.getPtrTy());
  entry->setLinkage(llvm::GlobalValue::ExternalLinkage);
  return entry;
}

class Entry {
public:
  Entry(EmitContext &context, size_t position, WeightLayout &weights, bool sharesMemory)
      : code(addEntry(context, position), context.target), runtime(code.argument(0)),
        kernels(context), weights(weights), cost(context.cost), sharesMemory(sharesMemory),
        dims(code, declared, [this](Val overflows) { leaveIf(overflows, overflowExit()); }) {
    llvm::IRBuilderBase::InsertPointGuard place(code);
    declared.declare(context.threads, 1, mostThreads);
    dims.define(context.threads, runtime.threads());
    onFailure = llvm::BasicBlock::Create(code.getContext(), "failure", code.function());
    code.SetInsertPoint(onFailure);
    code.CreateRet(runtime.status());
  }

  Dim emit(mlir::func::FuncOp function) {
    weightsStart = runtime.weights();
    readInputs(function);
    mlir::ValueRange outputs = yieldedBy(function.getBody());
    for (int64_t output : llvm::seq(std::ssize(outputs)))
      destinations[storageOf(outputs[output])] = [this, output](Val bytes) {
        return runtime.allocateOutput(output, bytes);
      };
    Dim arenaBytes = emitBlock(function.front());
    for (int64_t output : llvm::seq(std::ssize(outputs))) {
      std::optional<int64_t> target = writtenBy(function, output);
      std::optional<Buffer> buffer =
          target ? bufferOf(function.getArgument(*target)) : std::nullopt;
      if (buffer && buffer->kept)
        runtime.slideState(buffer->argument.getArgNumber(), dims.emit(*buffer->kept));
      if (!buffer && !isa<mlir::BlockArgument>(storageOf(outputs[output])))
        runtime.shapeOutput(output, dims.emitAll(shapeOf(outputs[output])));
    }
    code.CreateRet(runtime.status());
    return arenaBytes;
  }

private:
  void leaveIf(Val condition, llvm::BasicBlock *exit) {
    code.exitIf(condition, [&] { code.CreateBr(exit); });
  }
  void leaveIfFailed() { leaveIf(~isEqual(runtime.status(), int64_t{TENON_ABI_OK}), onFailure); }

  void failWith(int64_t status, StringRef node, const Message &message) {
    auto scope = dims.enterScope();
    runtime.fail(status, code.val(textOf(code.module(), node, message)),
                 dims.emitAll(message.values));
    code.CreateBr(onFailure);
  }

  llvm::BasicBlock *overflowExit() {
    llvm::BasicBlock *&exit = overflowExits[sizedFor];
    if (!exit) {
      llvm::IRBuilderBase::InsertPointGuard place(code);
      exit = llvm::BasicBlock::Create(code.getContext(), "overflow", code.function());
      code.SetInsertPoint(exit);
      failWith(TENON_ABI_OUT_OF_MEMORY, sizedFor ? describe(sizedFor->getLoc()) : "",
               Message("a size does not fit in 64 bits"));
    }
    return exit;
  }

  void readInputs(mlir::func::FuncOp function) {
    for (mlir::BlockArgument input : function.getArguments()) {
      if (std::optional<Buffer> buffer = bufferOf(input)) {
        declared.declareInput(buffer->capacity());
        shortBuffers.push_back(*buffer);
        continue;
      }
      memory[input] = runtime.inputData(input.getArgNumber());
      for (auto [axis, dim] : llvm::enumerate(shapeOf(input))) {
        if (!dim.isSymbol() || dims.isDefined(dim))
          continue;
        declared.declareInput(dim);
        Val size = runtime.inputDim(input.getArgNumber(), static_cast<int64_t>(axis));
        dims.define(dim, size);
        Message tooLong("{} = {} is above the limit of 2^48", {Message(dim.str()), Message(dim)});
        code.exitIf(size > largestSize, [&] { failWith(TENON_ABI_BAD_INPUT, "", tooLong); });
      }
    }
  }

  /// Comes after the checks on the inputs, so that a wrong size is not reported as lack of memory.
  /// A buffer whose length comes from data waits until that is known.
  void extendBuffers() {
    for (const Buffer &buffer : std::exchange(shortBuffers, {})) {
      if (!llvm::all_of(buffer.length.symbols(), [&](Dim each) { return dims.isDefined(each); })) {
        shortBuffers.push_back(buffer);
        continue;
      }
      int64_t input = buffer.argument.getArgNumber();
      runtime.extendState(input, dims.emit(buffer.length));
      leaveIfFailed();
      memory[buffer.argument] = runtime.inputData(input);
      dims.define(buffer.capacity(), runtime.inputDim(input, buffer.axis));
    }
  }

  Val memoryOf(mlir::Value tensor) {
    mlir::Value storage = storageOf(tensor);
    if (storedConstantOf(storage))
      return code.atByte(weightsStart, weights.offsetOf(storage));
    return memory.at(storage);
  }

  Destination chunk(Val number) {
    return [this, number](Val bytes) { return runtime.reserve(number, bytes); };
  }
  Val newChunk() { return code.word(chunks++); }

  Val allocate(const Destination &destination, Val bytes) {
    Val pointer = destination(bytes);
    leaveIf(code.val(code.CreateIsNull(pointer)), onFailure);
    return pointer;
  }

  Vals reserveSlots(ArrayRef<Dim> sizes) {
    // The slots serve many ops.
    llvm::SaveAndRestore<mlir::Operation *> outer(sizedFor, nullptr);
    Vals offsets = {code.word(0)};
    for (Dim size : sizes)
      offsets.push_back(dims.add(offsets.back(), dims.emit(size)));
    Val start = allocate(chunk(newChunk()), offsets.pop_back_val());
    return llvm::map_to_vector<4>(
        offsets, [&](Val offset) { return code.at(start, code.getInt8Ty(), offset); });
  }

  /// Returns the size of the block's temporaries.
  Dim emitBlock(mlir::Block &block) {
    for (WhileOp loop : block.getOps<WhileOp>())
      for (mlir::OpOperand &initial : loop->getOpOperands().take_front(loop.getInitial().size()))
        if (Val first = firstChunks[loop].emplace_back(newChunk()); !staysInPlace(initial))
          destinations[storageOf(initial.get())] = chunk(first);
    MemoryPlan plan = planMemory(block, declared, cost, sharesMemory,
                                 [&](mlir::Value x) { return destinations.contains(x); });

    std::vector<Vals> slots(plan.chunks.size());
    for (mlir::Operation &op : block.without_terminator()) {
      llvm::SaveAndRestore outer(sizedFor, &op);
      if (!isa<RequireOp>(op) && needsCode(&op))
        extendBuffers();
      if (fillsMemory(&op)) {
        mlir::Value result = op.getResult(0);
        if (auto planned = plan.places.find(result); planned != plan.places.end()) {
          auto [number, slot] = planned->second;
          if (plan.chunks[number].firstUser == &op)
            slots[number] = reserveSlots(plan.chunks[number].slotSizes);
          memory[result] = slots[number][slot];
        } else {
          memory[result] = allocate(destinations.at(result), dims.emit(sizeInBytes(result)));
        }
      }
      emitOp(&op);
    }

    Dims sizes;
    for (const MemoryPlan::Chunk &planned : plan.chunks)
      llvm::append_range(sizes, planned.slotSizes);
    return sumOf(sizes);
  }

  void emitOp(mlir::Operation *op) {
    blame(op->getLoc());
    if (!needsCode(op))
      return;
    if (isa<Kernel>(op))
      runtime.setKernel(kernelCount++);
    llvm::TypeSwitch<mlir::Operation *>(op)
        .Case([&](AssembleOp op) { assemble(op); })
        .Case([&](ArgsortOp op) {
          ArrayRef<Dim> shape = shapeOf(op.getKeys());
          Vals sizes = dims.emitAll({product(shape.drop_back()), shape.back(), shapeOf(op).back()});
          runtime.argsort(memoryOf(op.getKeys()), memoryOf(op), sizes[0], sizes[1], sizes[2]);
          leaveIfFailed();
        })
        .Case([&](Kernel kernel) { launch(kernel); })
        .Case([&](BindOp op) {
          dims.define(symbolOf(op), code.load(code.getInt64Ty(), memoryOf(op.getInput())));
        })
        .Case([&](RequireOp op) {
          int64_t status = op.isOnInputs() ? TENON_ABI_BAD_INPUT : TENON_ABI_CHECK_FAILED;
          code.exitIf(~dims.emitTest(op.getCondition()),
                      [&] { failWith(status, describe(op.getLoc()), messageOf(op)); });
        })
        .Case([&](IfOp op) { emitIf(op); })
        .Case([&](WhileOp op) { emitWhile(op); })
        .Default(
            [](mlir::Operation *op) { fail<InternalError>("{0} is no kernel", op->getName()); });
    if (op->hasAttr(overwrittenAttribute))
      saveState(op->getResult(0), cast<UpdateOp>(op->getNextNode()));
  }

  void saveState(mlir::Value starts, UpdateOp update) {
    Dim length = shapeOf(starts) == update.getSteps() ? 1 : update.getSteps().back();
    Vals sizes = dims.emitAll({product(shapeOf(starts)), length});
    runtime.saveState(cast<mlir::BlockArgument>(storageOf(update)).getArgNumber(), memoryOf(starts),
                      sizes[0], sizes[1]);
    leaveIfFailed();
  }

  void assemble(AssembleOp op) {
    auto whole = yieldedBy(op.getBody())[0].getDefiningOp<ConcatOp>();
    Val start = memoryOf(op);
    for (mlir::Value part : whole.getParts()) {
      memory[part] = start;
      launch(part.getDefiningOp<Kernel>());
      Dim bytes = rowWidthIn(whole, part) * bytesOf(dtypeOf(part));
      start = code.at(start, code.getInt8Ty(), dims.emit(bytes));
    }
  }

  void launch(Kernel kernel) {
    if (isa<UpdateOp>(kernel))
      memory[kernel->getRegion(0).getArgument(0)] = memoryOf(kernel->getResult(0));
    if (auto group = dyn_cast<GroupOp>(*kernel))
      memory[yieldedBy(group.getBody())[0]] = memoryOf(group);
    Launches launches = kernels.emit(kernel);
    Val scratch;
    auto findScratch = [&] {
      Dim bytes = launches.front().scratchBytes;
      for (const Launch &launch : launches)
        bytes = max(bytes, launch.scratchBytes);
      return scratch = scratch ? scratch : allocate(chunk(scratchChunk), dims.emit(bytes));
    };
    for (const Launch &launch : launches)
      run(launch, findScratch, /*isOftenEmpty=*/launches.size() > 1);
  }

  void run(const Launch &launch, function_ref<Val()> findScratch, bool isOftenEmpty) {
    Vals arguments = llvm::map_to_vector<4>(launch.captures, [&](const Capture &capture) {
      if (const Dim *symbol = std::get_if<Dim>(&capture))
        return dims.emit(*symbol);
      if (const mlir::Value *tensor = std::get_if<mlir::Value>(&capture))
        return memoryOf(*tensor);
      if (const auto *weight = std::get_if<std::shared_ptr<DerivedWeight>>(&capture))
        return code.atByte(weightsStart, weights.offsetOf(**weight));
      if (std::holds_alternative<Scratch>(capture))
        return findScratch();
      return code.val(std::get<llvm::Constant *>(capture));
    });
    Vals counts = dims.emitAll({launch.items, launch.grain});
    auto start = [&] {
      runtime.parallelFor(launch.task, code.stackArrayOf(arguments), counts[0], counts[1]);
      leaveIfFailed();
    };
    // The dims are evaluated before the branch, where later layers can use them too.
    isOftenEmpty ? code.when(counts[0] > 0, start) : start();
  }

  /// The memory of `tensors`, and then the sizes that they give the symbols among `receivers`.
  Vals describeValues(mlir::ValueRange tensors, mlir::ValueRange receivers) {
    Vals state = llvm::map_to_vector<4>(tensors, [&](mlir::Value x) { return memoryOf(x); });
    for (Dim symbol : symbolsIn(receivers))
      if (std::optional<AxisOf> place = findAxis(symbol, tensorsIn(receivers)))
        state.push_back(dims.emit(shapeOf(tensors[place->tensor])[place->axis]));
    return state;
  }

  /// The other half of `describeValues`.
  void receiveValues(mlir::ValueRange receivers, ArrayRef<Val> state) {
    for (auto [receiver, value] : llvm::zip(receivers, state)) {
      if (isa<SymbolType>(receiver.getType()))
        dims.define(symbolOf(receiver), value);
      else
        memory[receiver] = value;
    }
  }

  Val truthAt(Val pointer) { return ~isEqual(code.load(code.getInt8Ty(), pointer), 0); }

  void emitIf(IfOp op) {
    for (size_t position : llvm::seq(tensorsIn(op.getResults()).size())) {
      Destination shared = chunk(newChunk());
      for (mlir::Region &branch : op->getRegions())
        destinations[storageOf(yieldedBy(branch)[position])] = shared;
    }
    auto emitBranch = [&](mlir::Region &branch) {
      auto scope = dims.enterScope();
      emitBlock(branch.front());
      return describeValues(yieldedBy(branch), op.getResults());
    };
    receiveValues(op.getResults(), code.choose(
                                       truthAt(memoryOf(op.getCondition())),
                                       [&] { return emitBranch(op.getThen()); },
                                       [&] { return emitBranch(op.getOtherwise()); }));
  }

  /// A carried value has two chunks: a turn reads one and writes the other. One that is only
  /// updated in place uses neither.
  void emitWhile(WhileOp op) {
    mlir::ValueRange carried = op.getBody().getArguments();
    mlir::ValueRange yielded = yieldedBy(op.getBody());
    SmallVector<std::pair<Val, Val>> pairs;
    for (Val first : firstChunks[op])
      pairs.emplace_back(first, newChunk());

    Vals state = describeValues(op.getInitial(), carried);
    state.push_back(code.val(code.getFalse()));
    auto turn = [&](ArrayRef<Val> before) {
      auto scope = dims.enterScope();
      leaveIfFailed();
      receiveValues(carried, before);
      Val isOdd = before.back();
      for (auto [value, pair] : llvm::zip_equal(yielded, pairs))
        destinations[storageOf(value)] = chunk(select(isOdd, pair.first, pair.second));
      emitBlock(op.getBody().front());
      Vals after = describeValues(yielded, carried);
      after.push_back(~isOdd);
      return after;
    };
    receiveValues(op.getResults(),
                  code.repeat(state, [&](ArrayRef<Val> now) { return truthAt(now[0]); }, turn));
  }

  Code code;
  RuntimeContext runtime;
  KernelLibrary kernels;
  WeightLayout &weights;
  const CostModel &cost;
  bool sharesMemory;
  /// Only what holds before any requirement has been checked.
  Facts declared;
  CheckedDims dims;
  /// The op that an overflow is blamed on, or null.
  mlir::Operation *sizedFor = nullptr;
  DenseMap<mlir::Operation *, llvm::BasicBlock *> overflowExits;
  llvm::BasicBlock *onFailure;

  Val weightsStart;
  DenseMap<mlir::Value, Val> memory;
  DenseMap<mlir::Value, Destination> destinations;
  /// Those that have yet to get room for this call.
  SmallVector<Buffer> shortBuffers;
  /// The chunks in which the values of each loop start.
  DenseMap<mlir::Operation *, Vals> firstChunks;
  int64_t chunks = 0;
  /// All kernels share it.
  Val scratchChunk = newChunk();
  int64_t kernelCount = 0;
};

} // namespace

Dim emitProgram(mlir::func::FuncOp function, size_t position, const Target &target,
                llvm::Module &module, WeightLayout &weights, bool sharesMemory) {
  Builder builder(function, nullptr);
  EmitContext context{module, target, builder.facts(), CostModel(builder.facts()),
                      Dim::fresh("threads")};
  context.facts.declare(context.threads, 1, mostThreads);
  return Entry(context, position, weights, sharesMemory).emit(function);
}

} // namespace tenon::cpu
