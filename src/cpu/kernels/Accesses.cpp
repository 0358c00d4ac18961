/// Loads and stores. The dim algebra says whether the lanes of one lie side by side.

#include "core/builder/Builder.h"
#include "cpu/codegen/Conversions.h"
#include "cpu/codegen/Instructions.h"
#include "cpu/codegen/Shuffles.h"
#include "cpu/kernels/BodyEmitter.h"
#include "cpu/lowering/Passes.h"
#include "fusion/AssembleConcats.h"
#include "fusion/Ownership.h"
#include "transforms/Traversal.h"

#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/Module.h"

namespace tenon::cpu {

/// Beyond this many loads, one for each lane is as fast.
static constexpr size_t mostWindows = 4;

bool isDense(Dim address, Dim index, const Facts &facts) {
  std::optional<Dim> stride = strideIn(facts.simplify(address), index);
  return stride && facts.proves(ge(*stride, 0)) && facts.proves(le(*stride, 1));
}

bool hasStridedLoad(mlir::Operation *op, Dim index, const Facts &facts) {
  auto visit = [&](LoadOp load) {
    return mlir::WalkResult(mlir::success(isDense(load.getAddress(), index, facts)));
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
  task.context.facts.declareSize(turn);
  task.context.facts.declareIndex(lane, lanes.count);
  return strideIn(facts.simplify(substitute(address, {{lanes.index, turn * lanes.count + lane}})),
                  lane);
}

std::optional<Sizes> BodyEmitter::offsetsAcrossLanes(Dim address) {
  std::optional<unsigned> count = lanes.mask ? leadingLanesOf(lanes.mask) : lanes.count;
  if (!count || llvm::any_of(address.symbols(),
                             [&](Dim symbol) { return symbol != lanes.index && varies(symbol); }))
    return std::nullopt;
  Dim turn = Dim::fresh("t");
  task.context.facts.declareSize(turn);
  auto addressIn = [&](int64_t lane) {
    return facts.simplify(substitute(address, {{lanes.index, turn * lanes.count + lane}}));
  };
  Sizes offsets;
  for (int64_t lane : llvm::seq(*count)) {
    std::optional<int64_t> offset = (addressIn(lane) - addressIn(0)).constant();
    if (!offset)
      return std::nullopt;
    offsets.push_back(*offset);
  }
  return offsets;
}

Dim BodyEmitter::addressInWhole(mlir::Value part, Dim address) {
  auto whole = cast<ConcatOp>(*part.user_begin());
  Dims indices = symbolsIn(part.getDefiningOp()->getRegion(0).getArguments());
  Dim row = linearize(ArrayRef(indices).take_front(whole.getAxis()),
                      shapeOf(part).take_front(whole.getAxis()));
  // The width of the whole may be a sum of hundreds of sizes, which the entry evaluates once.
  Dim width = rowWidthIn(whole, whole);
  if (!width.constant() && row != 0) {
    Dim sum = std::exchange(width, Dim::fresh("w"));
    task.context.facts.declare(width, 0);
    setSymbol(width, task.capture(sum));
  }
  return address + row * (width - rowWidthIn(whole, part));
}

BodyEmitter::Place BodyEmitter::locate(mlir::Value tensor, Dim address) {
  llvm::Type *element = storageType(code, dtypeOf(tensor));
  if (auto moved = relocated.find(storageOf(tensor)); moved != relocated.end())
    return {moved->second.first, element, resolve(address + moved->second.second)};
  if (isa<AssembleOp>(tensor.getParentRegion()->getParentOp()))
    return {task.capture(tensor), element, resolve(addressInWhole(tensor, address))};
  return {task.capture(tensor), element, resolve(address)};
}

Val BodyEmitter::pointerAt(const Place &place) {
  return code.at(place.memory, place.element, emit(place.address));
}

Val BodyEmitter::pointerTo(mlir::Value tensor, Dim address) {
  return pointerAt(locate(tensor, address));
}

Val BodyEmitter::pointerInFirstLane(const Place &place) {
  Val all = std::exchange(symbols[lanes.index], lanes.start);
  Val pointer = pointerAt(place);
  symbols[lanes.index] = all;
  return pointer;
}

Val BodyEmitter::pointersInLanes(const Place &place, std::optional<Dim> stride) {
  if (!stride)
    return pointerAt(place);
  Val first = pointerInFirstLane(place);
  return code.at(first, place.element, code.laneNumbers(lanes.count) * emit(*stride));
}

Val BodyEmitter::filled(int64_t length, uint8_t fill) {
  SmallVector<uint8_t> values(length * sizeof(float), fill);
  llvm::Constant *bytes = llvm::ConstantDataArray::get(code.getContext(), values);
  std::string name = format("filled.{0}.{1}", length, int{fill});
  return code.val(code.module().getOrInsertGlobal(name, bytes->getType(), [&] {
    auto *global = new llvm::GlobalVariable(code.module(), bytes->getType(), /*isConstant=*/true,
                                            llvm::GlobalValue::PrivateLinkage, bytes, name);
    global->setAlignment(llvm::Align(64));
    return global;
  }));
}

Val BodyEmitter::pointerTo(const GuardedLoad &factor, int64_t length, bool isOfFirstLane) {
  Dim guard = resolve(factor.guard);
  if (guard == 0)
    return filled(length, factor.fill);
  LoadOp load = factor.load;
  Place place = locate(load.getInput(), load.getAddress());
  Val inside = isOfFirstLane ? pointerInFirstLane(place) : pointerAt(place);
  return guard == 1 ? inside : select(isEqual(emit(guard), 0), filled(length, factor.fill), inside);
}

Val BodyEmitter::loadLanes(llvm::Type *element, Val pointer) {
  auto *type = llvm::FixedVectorType::get(element, lanes.count);
  if (!lanes.mask)
    return code.load(type, pointer);
  return code.val(code.CreateMaskedLoad(type, pointer, llvm::Align(1), lanes.mask,
                                        llvm::Constant::getNullValue(type)));
}

Val BodyEmitter::loadRun(const GuardedLoad &factor, DType dtype) {
  llvm::Type *element = storageType(code, dtype);
  LoadOp load = factor.load;
  Dim address = load ? resolve(load.getAddress()) : lanes.index;
  if (strideAcrossLanes(address) == Dim(1))
    return loadLanes(element, pointerTo(factor, lanes.count, /*isOfFirstLane=*/true));
  std::optional<Sizes> offsets = offsetsAcrossLanes(address);
  if (!offsets)
    fail<InternalError>("the lanes of {0} lie at no fixed distances", address);
  return loadShuffled(llvm::FixedVectorType::get(element, lanes.count),
                      pointerTo(factor, offsets->back() + 1, /*isOfFirstLane=*/true), *offsets);
}

Val BodyEmitter::emitLoad(LoadOp op) {
  DType dtype = dtypeOf(op);
  Place place = locate(op.getInput(), op.getAddress());
  if (!varies(place.address))
    return fromStorage(code.load(place.element, pointerAt(place)), dtype);

  auto loadAll = [&]() -> Vals { return {loadLanes(place.element, pointerInFirstLane(place))}; };
  auto loadOne = [&]() -> Vals {
    return {code.load(place.element, pointerInFirstLane(place)).spread(lanes.count)};
  };
  auto *type = llvm::FixedVectorType::get(place.element, lanes.count);
  std::optional<Dim> stride = strideAcrossLanes(place.address);
  Val stored;
  // A scalar keeps whatever it indexes from becoming a gather.
  if (stride == Dim(0))
    stored = code.load(place.element, pointerInFirstLane(place));
  else if (stride == Dim(1))
    stored = loadAll().front();
  else if (stride && facts.proves(ge(*stride, 0)) && facts.proves(le(*stride, 1)))
    stored = code.choose(isEqual(emit(*stride), 1), loadAll, loadOne).front();
  else if (bytesOf(dtype) == 1 && product(shapeOf(op.getInput())) == tableSize &&
           looksUpInRegisters(code.target(), lanes.count) && storedConstantOf(op.getInput()))
    stored = lookUpBytes(place.memory, emit(place.address));
  else if (std::optional<Sizes> offsets = offsetsAcrossLanes(place.address);
           offsets && windowsOver(*offsets, lanes.count).size() <= mostWindows)
    stored = loadShuffled(type, pointerInFirstLane(place), *offsets);
  else if (stride && !lanes.mask)
    stored = loadStrided(type, pointerInFirstLane(place), emit(*stride));
  else
    stored = loadScattered(type, pointersInLanes(place, stride), lanes.mask);
  return fromStorage(stored, dtype);
}

void BodyEmitter::store(Val value, mlir::Value tensor, Dim address) {
  Place place = locate(tensor, address);
  Val stored = toStorage(value, dtypeOf(tensor)).spread(lanes.count);
  if (lanes.count == 1)
    return code.store(stored, pointerAt(place));

  std::optional<Dim> stride = strideAcrossLanes(place.address);
  if (stride != Dim(1))
    code.CreateMaskedScatter(stored, pointersInLanes(place, stride), alignmentOf(stored.type()),
                             lanes.mask);
  else
    code.store(stored, pointerInFirstLane(place), lanes.mask);
}

void BodyEmitter::storeInterleaved(ArrayRef<Val> parts, mlir::Value tensor, Dim address) {
  auto vectors = llvm::map_to_vector(parts, [&](Val part) -> llvm::Value * {
    return toStorage(part, dtypeOf(tensor)).spread(lanes.count);
  });
  Val stored =
      code.val(code.CreateShuffleVector(llvm::concatenateVectors(code, vectors),
                                        llvm::createInterleaveMask(lanes.count, parts.size())));
  Val mask;
  if (lanes.mask)
    mask = code.val(code.CreateShuffleVector(
        lanes.mask, llvm::createReplicatedMask(parts.size(), lanes.count)));
  code.store(stored, pointerInFirstLane(locate(tensor, address)), mask);
}

} // namespace tenon::cpu
