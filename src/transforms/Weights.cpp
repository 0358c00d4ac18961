#include "transforms/Weights.h"

#include "interpreter/Interpreter.h"
#include "interpreter/arrays/Arrays.h"
#include "support/MappedFile.h"
#include "transforms/Traversal.h"

namespace tenon {

bool isStoredWeight(mlir::Value value) {
  auto joint = value.getDefiningOp<ConcatOp>();
  return joint ? llvm::all_of(joint.getParts(), storedConstantOf)
               : storedConstantOf(value) != nullptr;
}

std::optional<Selection> selectionOf(mlir::Value operand) {
  auto part = operand.getDefiningOp<SliceOp>();
  if (!part || shapeOf(part).size() != 2)
    return std::nullopt;
  std::optional<Sizes> own = typeOf(operand).getSizes();
  std::optional<Sizes> all = typeOf(part.getInput()).getSizes();
  if (!own || !all || own->front() != all->front() || own->back() == 0 ||
      all->back() % own->back() != 0 ||
      !llvm::all_of(part.getSteps(), [](Dim step) { return step == 1; }))
    return std::nullopt;
  auto [position, rest] = dividePolynomials(part.getStarts().back(), own->back());
  if (rest != 0 || position.constant())
    return std::nullopt;
  return Selection{part.getInput(), all->back() / own->back(), position};
}

mlir::Value wholeOf(mlir::Value operand) {
  std::optional<Selection> selection = selectionOf(operand);
  return selection ? selection->whole : operand;
}

Array evaluateWeight(mlir::Value value) {
  mlir::Operation *op = value.getDefiningOp();
  Array values = evaluateOp(op, llvm::map_to_vector<2>(op->getOperands(), evaluateWeight));
  MappedFile::noteRead(values.bytes());
  return values;
}

static bool holdsExactly(DType half, const Array &values) {
  constexpr int64_t pieceLength = 1 << 12;
  Array flat = values.viewed(values.dtype(), values.count());
  for (int64_t start = 0; start < flat.count(); start += pieceLength) {
    Array piece = arrays::convert(
        arrays::slice(flat, start, 1, std::min(pieceLength, flat.count() - start)), DType::F32);
    Array back = arrays::convert(arrays::convert(piece, half), DType::F32);
    if (std::memcmp(piece.data(), back.data(), piece.bytes()) != 0)
      return false;
  }
  return true;
}

static bool holdsExactly(DType half, mlir::Value value) {
  if (isHalf(dtypeOf(value)) && dtypeOf(value) == half)
    return true;
  if (std::optional<Array> values = constantOf(value))
    return holdsExactly(half, *values);
  mlir::Operation *op = value.getDefiningOp();
  if (auto whole = dyn_cast<PrecomputeOp>(op))
    return holdsExactly(half, yieldedBy(whole.getBody())[0]);
  auto map = dyn_cast<MapOp>(op);
  bool keepsValues = map ? map.getFunction() == Function::Convert && dtypeOf(map) == DType::F32
                         : has<traits::MovesData>(op);
  return keepsValues &&
         llvm::all_of(op->getOperands(), [&](mlir::Value x) { return holdsExactly(half, x); });
}

template <typename Values> static std::optional<DType> findHalfType(const Values &values) {
  for (DType half : {DType::BF16, DType::F16})
    if (holdsExactly(half, values))
      return half;
  return std::nullopt;
}

std::optional<DType> exactHalfTypeOf(const Array &values) { return findHalfType(values); }
std::optional<DType> exactHalfTypeOf(mlir::Value weight) { return findHalfType(weight); }

} // namespace tenon
