#include "cpu/kernels/BodyEmitter.h"

#include "core/builder/Builder.h"
#include "cpu/codegen/Conversions.h"
#include "cpu/codegen/Functions.h"
#include "dim/NormalForm.h"
#include "tenon/abi.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

namespace tenon::cpu {

/// A sum of more sizes than this, such as the length of a wide concatenation, is left to the entry.
static constexpr size_t mostOuterTerms = 8;

BodyEmitter::BodyEmitter(Task &task) : DimEmitter(task.code, task.context.facts), task(task) {}

Val BodyEmitter::valueOfSymbol(Dim symbol) {
  Val value = symbols.lookup(symbol);
  return value ? value : task.capture(symbol);
}

Val BodyEmitter::emit(Dim dim) {
  auto isOuter = [&](Dim part) {
    return llvm::none_of(part.symbols(), [&](Dim symbol) { return symbols.contains(symbol); });
  };
  // The entry evaluates these once. Layers whose broadcasts have different members can then share
  // their code, and a task need not work out its partition.
  if ((dim.kind() == Dim::Kind::Broadcast || dim.mentions(task.context.threads)) && isOuter(dim))
    return task.capture(dim);
  if (dim.terms().size() > mostOuterTerms) {
    SmallVector<Term> outer, inner;
    for (const Term &term : dim.terms())
      (llvm::all_of(term.factors, isOuter) ? outer : inner).push_back(term);
    if (outer.size() > mostOuterTerms)
      return task.capture(makeSum(std::move(outer), 0)) +
             DimEmitter::emit(makeSum(std::move(inner), dim.offset()));
  }
  return DimEmitter::emit(dim);
}

SmallVector<Range<Val>, 4> BodyEmitter::rangesOf(const Partition &partition, Val item) {
  return partition.locate(item, [&](Dim dim) { return index(dim); });
}

void BodyEmitter::spell(const AxisGroup &axes, Dim position) {
  for (auto [index, digit] : llvm::zip_equal(axes.indices, delinearize(position, axes.extents)))
    spell(index, digit);
}

Dim BodyEmitter::merge(const AxisGroup &axes) {
  Dim position = Dim::fresh("m");
  task.context.facts.declareIndex(position, product(axes.extents));
  spell(axes, position);
  return position;
}

Val BodyEmitter::scratch(Dim bytes) {
  Val offset = index(task.scratchBytes);
  if (!task.sharesScratch)
    offset = offset + task.thread * task.capture(task.scratchStride);
  task.scratchBytes = task.scratchBytes + ceilDiv(bytes, TENON_ALIGNMENT) * TENON_ALIGNMENT;
  return code.at(task.capture(Scratch()), code.getInt8Ty(), offset);
}

bool BodyEmitter::varies(Dim dim) const {
  return llvm::any_of(dim.symbols(), [&](Dim symbol) {
    Val value = symbols.lookup(symbol);
    return value && value.isVector();
  });
}

bool BodyEmitter::varies(mlir::Operation *op) const {
  return llvm::any_of(inputsOf(op), [&](mlir::Value input) {
    if (isa<SymbolType>(input.getType()))
      return varies(symbolOf(input));
    Val value = values.lookup(input);
    return value && value.isVector();
  });
}

static Val firstLanes(Val set, unsigned count) {
  auto narrow = [](Val x) { return emitConvert(x, DType::I64, DType::I32); };
  return narrow(set.code().laneNumbers(count)) < narrow(set);
}

Vals BodyEmitter::vectorLoop(Dim index, Val begin, Val end, Dim extent, unsigned count,
                             ArrayRef<Val> carried, function_ref<Vals(Val, ArrayRef<Val>)> body) {
  auto turn = [&](Val start, ArrayRef<Val> before, bool isMasked) {
    Val mask;
    if (isMasked) {
      std::optional<int64_t> known = facts.simplify(mod(extent, count)).constant();
      mask = firstLanes(known ? code.word(*known) : end - start, count);
    }
    llvm::SaveAndRestore outer(lanes, Lanes{count, index, start, mask});
    symbols[index] = start + code.laneNumbers(count);
    Vals after = body(start, before);
    if (isMasked)
      for (auto [next, previous] : llvm::zip_equal(after, before))
        next = select(mask, next, previous);
    return after;
  };

  Val wholeEnd = end & -static_cast<int64_t>(count);
  Vals result(carried);
  if (!facts.proves(lt(extent, count)))
    result = code.loop(begin, wholeEnd, count, carried,
                       [&](Val start, ArrayRef<Val> before) { return turn(start, before, false); });
  if (facts.proves(eq(mod(extent, count), 0)))
    return result;
  return code.choose((wholeEnd < end) & (begin < end), [&] { return turn(wholeEnd, result, true); },
                     [&] { return result; });
}

void BodyEmitter::inLanesOf(const BodyEmitter &other, Dim index, function_ref<void()> body) {
  llvm::SaveAndRestore outer(lanes, other.lanes);
  lanes.index = index;
  symbols[index] = other.symbols.at(other.lanes.index);
  body();
}

void BodyEmitter::inTurn(Dim index, Val start, Val end, unsigned count, function_ref<void()> body) {
  Val mask = firstLanes(atMost(end - start, count), count);
  llvm::SaveAndRestore outer(lanes, Lanes{count, index, start, mask});
  symbols[index] = start + code.laneNumbers(count);
  body();
}

void BodyEmitter::emitOp(mlir::Operation *op) {
  Vals results =
      llvm::TypeSwitch<mlir::Operation *, Vals>(op)
          .Case([&](ConstantOp op) -> Vals {
            return {emitConstant(code, constantOf(op).value_or(Array()))};
          })
          .Case([&](FromDimsOp op) -> Vals {
            return {emitConvert(index(op.getValues().front()), DType::I64, dtypeOf(op))};
          })
          .Case([&](MapOp op) -> Vals { return {emitMap(op)}; })
          .Case([&](LoadOp op) -> Vals { return {emitLoad(op)}; })
          .Case([&](BindOp op) {
            setSymbol(symbolOf(op), valueOf(op.getInput()));
            return Vals();
          })
          .Case([&](RequireOp op) {
            emitRequire(op);
            return Vals();
          })
          .Case([&](IfOp op) { return emitIf(op); })
          .Case([&](FoldOp op) { return emitFold(op); })
          .Default([](mlir::Operation *op) -> Vals {
            fail<InternalError>("there is no code for {0} in a loop nest", op->getName());
          });
  for (auto [result, value] : llvm::zip_equal(tensorsIn(op->getResults()), results))
    setValue(result, value);
}

Val BodyEmitter::emitElement(GenerateOp kernel, Val sum) {
  for (mlir::Operation &op : kernel.getBody().front().without_terminator())
    isa<DotOp>(op) ? setValue(op.getResult(0), sum) : emitOp(&op);
  return valueOf(yieldedBy(kernel.getBody())[0]);
}

void BodyEmitter::emitEpilogue(GenerateOp kernel, Val sum) {
  store(emitElement(kernel, sum), kernel,
        linearize(symbolsIn(kernel.getBody().getArguments()), shapeOf(kernel)));
}

void BodyEmitter::emitEpilogueInLanes(GenerateOp kernel, Val begin, Val sums) {
  llvm::Type *element = storageType(code, dtypeOf(dotOf(kernel)));
  emitEpilogue(kernel, code.load(llvm::FixedVectorType::get(element, lanes.count),
                                 code.at(sums, element, lanes.start - begin)));
}

void BodyEmitter::emitEpilogues(GenerateOp kernel, Val begin, Val end, Val sums) {
  vectorLoop(symbolOf(kernel.getBody().getArguments().back()), begin, end, shapeOf(kernel).back(),
             standardLanes, {}, [&](Val, ArrayRef<Val>) {
               emitEpilogueInLanes(kernel, begin, sums);
               return Vals();
             });
}

Val BodyEmitter::emitMap(MapOp op) {
  Vals operands = llvm::map_to_vector<4>(op.getInputs(), [&](mlir::Value x) { return valueOf(x); });
  DType dtype = dtypeOf(op.getInputs().back());
  Function function = op.getFunction();
  if ((function == Function::Div || function == Function::Rem) && !isFloat(dtype))
    task.failIf(any(masked(isEqual(operands[1], 0))), op.getLoc(),
                Message("integer division by zero"), [] { return Vals(); });

  // Only a running sum of products is fused. Elsewhere that would break promises such as that a
  // value less the maximum of its row is at most 0.
  if (function == Function::Add && isFloat(dtype) && !isHalf(dtype) &&
      isa<mlir::BlockArgument>(op.getOperand(0)))
    if (auto term = op.getOperand(1).getDefiningOp<MapOp>();
        term && term.getFunction() == Function::Mul)
      return fma(valueOf(term.getOperand(0)), valueOf(term.getOperand(1)), operands[0]);
  return emitFunction(function, operands, dtype, dtypeOf(op), task.runtime);
}

void BodyEmitter::emitRequire(RequireOp op) {
  auto [relation, left, right] = op.getCondition();
  Val broken = masked(~emitTest({relation, resolve(left), resolve(right)}));
  task.failIf(any(broken), op.getLoc(), op.getMessage(), [&] {
    // The message shows the first lane that fails.
    auto inFirstLane = [&](Val value) {
      if (!value.isVector())
        return value;
      Val bits =
          code.val(code.CreateBitCast(broken.spread(value.lanes()), code.getIntNTy(value.lanes())));
      Val lane = code.val(code.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, bits, code.getTrue()));
      return code.val(code.CreateExtractElement(value, lane));
    };
    return llvm::map_to_vector<4>(op.getValues(), [&](Dim dim) { return inFirstLane(index(dim)); });
  });
}

Vals BodyEmitter::emitRegion(mlir::Region &region, unsigned width) {
  for (mlir::Operation &op : region.front().without_terminator())
    emitOp(&op);
  return llvm::map_to_vector<4>(yieldedBy(region),
                                [&](mlir::Value x) { return valueOf(x).spread(width); });
}

Vals BodyEmitter::emitIf(IfOp op) {
  Val condition = valueOf(op.getCondition());
  unsigned width = varies(op) ? lanes.count : 1;
  if (!condition.isVector())
    return code.choose(
        condition, [&] { return emitRegion(op.getThen(), width); },
        [&] { return emitRegion(op.getOtherwise(), width); });

  // Each branch runs for the lanes that take it, if there are any.
  auto emitBranch = [&](mlir::Region &region, Val taken) {
    llvm::SaveAndRestore outer(lanes.mask, masked(taken));
    auto zeros = [&] {
      return llvm::map_to_vector<4>(op.getResults(), [&](mlir::Value result) {
        return code.val(
            llvm::Constant::getNullValue(taken.typeWith(registerType(code, dtypeOf(result)))));
      });
    };
    return code.choose(any(lanes.mask), [&] { return emitRegion(region, width); }, zeros);
  };
  Vals results = emitBranch(op.getThen(), condition);
  for (auto [result, other] : llvm::zip_equal(results, emitBranch(op.getOtherwise(), ~condition)))
    result = select(condition, result, other);
  return results;
}

} // namespace tenon::cpu
