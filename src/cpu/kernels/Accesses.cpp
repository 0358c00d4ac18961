/// Loads and stores. The dim algebra says whether the lanes of one lie side by side.

#include "cpu/codegen/Conversions.h"
#include "cpu/kernels/BodyEmitter.h"
#include "cpu/passes/Body.h"

#include "llvm/Support/SaveAndRestore.h"

namespace tenon::cpu {

bool hasStridedLoad(mlir::Operation *op, Dim index, const Facts &facts) {
  auto visit = [&](LoadOp load) {
    std::optional<Dim> stride = strideIn(facts.simplify(load.getAddress()), index);
    bool isDense = stride && facts.proves(ge(*stride, 0)) && facts.proves(le(*stride, 1));
    return isDense ? mlir::WalkResult::advance() : mlir::WalkResult::interrupt();
  };
  return op->walk(visit).wasInterrupted();
}

std::optional<Dim> BodyEmitter::strideAcrossLanes(Dim address) {
  if (llvm::any_of(address.symbols(),
                   [&](Dim symbol) { return symbol != lanes.index && varies(symbol); }))
    return std::nullopt;
  if (std::optional<Dim> stride = strideIn(address, lanes.index))
    return stride;
  // A division by a multiple of the lanes gives all of them the same quotient.
  Dim turn = Dim::fresh("t");
  Dim lane = Dim::fresh("l");
  task.workshop.facts.declareSize(turn);
  task.workshop.facts.declareIndex(lane, lanes.count);
  return strideIn(facts.simplify(substitute(address, {{lanes.index, turn * lanes.count + lane}})),
                  lane);
}

Val BodyEmitter::pointerTo(mlir::Value tensor, Dim address) {
  return code.at(task.capture(tensor), storageType(code, dtypeOf(tensor)), index(address));
}

Val BodyEmitter::pointerInFirstLane(mlir::Value tensor, Dim address) {
  Val all = std::exchange(symbols[lanes.index], lanes.start);
  Val pointer = pointerTo(tensor, address);
  symbols[lanes.index] = all;
  return pointer;
}

Val BodyEmitter::pointersInLanes(mlir::Value tensor, Dim address, std::optional<Dim> stride) {
  if (!stride)
    return pointerTo(tensor, address);
  Val first = pointerInFirstLane(tensor, address);
  return code.at(first, storageType(code, dtypeOf(tensor)),
                 code.laneNumbers(lanes.count) * emit(*stride));
}

Val BodyEmitter::emitLoad(LoadOp op) {
  mlir::Value tensor = op.getInput();
  DType dtype = dtypeOf(tensor);
  llvm::Type *element = storageType(code, dtype);
  Dim address = resolve(op.getAddress());
  if (!varies(address))
    return fromStorage(code.load(element, pointerTo(tensor, address)), dtype);

  auto *type = llvm::FixedVectorType::get(element, lanes.count);
  llvm::Align alignment(bytesOf(dtype));
  llvm::Value *zeros = llvm::Constant::getNullValue(type);
  auto loadRun = [&]() -> Vals {
    Val pointer = pointerInFirstLane(tensor, address);
    return {lanes.mask
                ? code.val(code.CreateMaskedLoad(type, pointer, alignment, lanes.mask, zeros))
                : code.load(type, pointer)};
  };
  auto loadOne = [&]() -> Vals {
    return {code.load(element, pointerInFirstLane(tensor, address)).spread(lanes.count)};
  };

  std::optional<Dim> stride = strideAcrossLanes(address);
  Val stored;
  if (stride == Dim(0) || stride == Dim(1))
    stored = (stride == Dim(1) ? loadRun() : loadOne()).front();
  else if (stride && facts.proves(ge(*stride, 0)) && facts.proves(le(*stride, 1)))
    stored = code.choose(isEqual(emit(*stride), 1), loadRun, loadOne).front();
  else
    stored = code.val(code.CreateMaskedGather(type, pointersInLanes(tensor, address, stride),
                                              alignment, lanes.mask, zeros));
  return fromStorage(stored, dtype);
}

void BodyEmitter::store(Val value, mlir::Value tensor, Dim address) {
  address = resolve(address);
  Val stored = toStorage(value, dtypeOf(tensor)).spread(lanes.count);
  if (lanes.count == 1)
    return code.store(stored, pointerTo(tensor, address));

  llvm::Align alignment(bytesOf(dtypeOf(tensor)));
  std::optional<Dim> stride = strideAcrossLanes(address);
  if (stride != Dim(1))
    code.CreateMaskedScatter(stored, pointersInLanes(tensor, address, stride), alignment,
                             lanes.mask);
  else if (lanes.mask)
    code.CreateMaskedStore(stored, pointerInFirstLane(tensor, address), alignment, lanes.mask);
  else
    code.store(stored, pointerInFirstLane(tensor, address));
}

} // namespace tenon::cpu
