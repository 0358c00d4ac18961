#include "core/ir/Ops.h"
#include "core/ir/Rules.h"

#include "core/ir/Enums.cpp.inc"

namespace tenon {

Dims DotSpec::packedIndex(Dim depth, Dim column) const {
  Dims index = {floorDiv(column, panelWidth),
                subByte ? subByte->firstWord(depth) : floorDiv(depth, interleave()),
                mod(column, panelWidth)};
  if (interleave() > 1)
    index.push_back(mod(depth, interleave()));
  return index;
}

Dims DotSpec::lastByteIndex(Dim depth, Dim column) const {
  Dims index = packedIndex(depth, column);
  if (subByte)
    index[1] = subByte->lastWord(depth);
  return index;
}

Dims DotSpec::groupIndex(Dim depth, Dim column) const {
  return DotSpec().packedIndex(floorDiv(depth, groupSize.value_or(1)), column);
}

DotOp dotOf(mlir::Operation *kernel) {
  if (!isa<GenerateOp>(kernel))
    return {};
  auto dots = kernel->getRegion(0).getOps<DotOp>();
  return dots.empty() ? DotOp() : *dots.begin();
}

DotSpec DotOp::getSpec() {
  DotSpec spec{getAlgorithm(), getLayout(), getArithmetic(), getGroupSize()};
  if (std::optional<int64_t> bits = getBits())
    spec.subByte = {*bits};
  if (std::optional<ArrayRef<int64_t>> range = getRange())
    spec.range = {range->front(), range->back()};
  return spec;
}

static std::optional<uint8_t> fillOf(mlir::Value factor) {
  std::optional<Array> value = constantOf(factor);
  if (!value || (value->dtype() != DType::U8 && value->real(0) != 0))
    return std::nullopt;
  return static_cast<uint8_t>(value->real(0));
}

static std::optional<GuardedLoad> asGuardedLoad(mlir::Value factor) {
  if (auto load = factor.getDefiningOp<LoadOp>())
    return GuardedLoad{load, 1};
  if (std::optional<uint8_t> fill = fillOf(factor))
    return GuardedLoad{{}, 0, *fill};
  auto choice = factor.getDefiningOp<IfOp>();
  if (!choice)
    return std::nullopt;
  auto guard = choice.getCondition().getDefiningOp<FromDimsOp>();
  auto load = yieldedBy(choice.getThen())[0].getDefiningOp<LoadOp>();
  std::optional<uint8_t> fill = fillOf(yieldedBy(choice.getOtherwise())[0]);
  if (!guard || !load || !fill)
    return std::nullopt;
  return GuardedLoad{load, guard.getValues().front(), *fill};
}

static LoadOp yieldedLoad(DotOp dot, size_t position) {
  mlir::ValueRange yielded = yieldedBy(dot.getBody());
  return position < yielded.size() ? yielded[position].getDefiningOp<LoadOp>() : LoadOp();
}

GuardedLoad DotOp::getLeft() {
  return asGuardedLoad(yieldedBy(getBody())[0]).value_or(GuardedLoad());
}
LoadOp DotOp::getRight() { return yieldedLoad(*this, 1); }
LoadOp DotOp::getScale() { return yieldedLoad(*this, 2); }
LoadOp DotOp::getZero() { return yieldedLoad(*this, 3); }
LoadOp DotOp::getLastByte() { return yieldedLoad(*this, 4); }

/// Whether `address` moves on by a few channels after each few values of `filter`.
static bool stepsByGroups(Dim address, Dim filter) {
  Dim along = address - substitute(address, {{filter, 0}});
  for (int64_t filters = 1; filters <= panelWidth; filters *= 2)
    for (int64_t channels = 1; channels <= panelWidth; ++channels)
      if (along == floorDiv(filter, filters) * channels)
        return true;
  return false;
}

bool DotOp::isContiguous(LoadOp load) {
  mlir::Region &loops =
      getAlgorithm() == Algorithm::Depthwise ? *(*this)->getParentRegion() : getBody();
  mlir::Value index = loops.getArguments().back();
  Dim address = simplify(load.getAddress());
  return proves(le(extentOf(index).value_or(1), 1)) ||
         strideIn(address, symbolOf(index)) == Dim(1) ||
         (getAlgorithm() == Algorithm::Depthwise && stepsByGroups(address, symbolOf(index)));
}

bool DotOp::accepts(LoadOp load, LoadOp replacement) {
  if (load == getLeft().load || getAlgorithm() == Algorithm::Depthwise)
    return isContiguous(replacement);
  return getLayout() == OperandLayout::Strided;
}

/// Whether the tensor that `load` reads ends in the axes of panels.
static bool readsPanels(LoadOp load, int64_t interleave) {
  Dims line = {panelWidth};
  if (interleave > 1)
    line.push_back(interleave);
  ArrayRef<Dim> shape = shapeOf(load.getInput());
  return shape.size() >= line.size() + 2 && shape.take_back(line.size()) == ArrayRef(line);
}

static mlir::LogicalResult verifyForm(DotOp dot) {
  mlir::ValueRange yielded = yieldedBy(dot.getBody());
  auto isLoad = [](mlir::Value value) { return bool(value.getDefiningOp<LoadOp>()); };
  auto kernel = dyn_cast<GenerateOp>(dot->getParentOp());
  std::optional<ArrayRef<int64_t>> range = dot.getRange();
  int64_t bits = dot.getBits().value_or(4);
  return need(
      dot,
      {{kernel && dotOf(kernel) == dot && !shapeOf(kernel).empty() && !dot.getExtents().empty(),
        "an extent, and to be the only one at the top of a tn.generate that has an axis"},
       {!yielded.empty() && asGuardedLoad(yielded[0]),
        "a left factor that is a load, or a load under a guard on dims"},
       {yielded.size() >= 2 && llvm::all_of(yielded.drop_front(), isLoad),
        "a right factor that is made of loads"},
       {dot.getLayout() == OperandLayout::Strided
            ? !dot.getGroupSize() && !dot.getZero()
            : dot.getGroupSize().has_value() == bool(dot.getScale()),
        "a `group_size` if and only if it yields the scale of a packed operand"},
       {dot.getGroupSize().value_or(1) > 0, "a positive `group_size`"},
       {!dot.getBits() || (bits >= 4 && bits <= 6 && dot.getZero()),
        "`bits` to be 4, 5 or 6, with zero points"},
       {bits > 4 ? yielded.size() == 5 : yielded.size() < 5,
        "to yield high bits if and only if it has more than 4 `bits`"},
       {!range || (range->size() == 2 && dot.getArithmetic() == Arithmetic::Int8),
        "two bounds in `range`, and integer arithmetic"}});
}

static mlir::LogicalResult verifyTypes(DotOp dot) {
  DType left = dtypeOf(yieldedBy(dot.getBody())[0]);
  DType right = dtypeOf(dot.getRight());
  DotSpec spec = dot.getSpec();
  // A byte less its zero point takes 9 bits.
  bool isCentred = right == DType::I16 && spec.algorithm == Algorithm::Depthwise;
  if (spec.arithmetic == Arithmetic::Int8)
    return need(dot, {{left == DType::U8 && (right == DType::I8 || isCentred) &&
                           dtypeOf(dot) == DType::I32 && !dot.getScale(),
                       "u8 and i8 factors and an i32 sum for u8i8i32"}});
  bool isGemm = spec.algorithm == Algorithm::Gemm;
  auto isStoredFloat = [&](DType dtype) {
    return dtype == DType::F32 || (isHalf(dtype) && isGemm);
  };
  if (failed(need(
          dot, {{left == DType::F32 && dtypeOf(dot) == DType::F32, "an f32 left factor and sum"}})))
    return mlir::failure();
  if (!dot.getScale())
    return need(dot, {{isStoredFloat(right), "an f32 right factor, or halves in a gemm"}});
  LoadOp zero = dot.getZero();
  return need(dot, {{isGemm, "to be a gemm if its right factor is quantised"},
                    {zero ? right == DType::U8 && dtypeOf(zero) == DType::U8 : right == DType::I8,
                     "codes of i8, or codes and zero points of u8"},
                    {isStoredFloat(dtypeOf(dot.getScale())), "scales of f32, f16 or bf16"}});
}

static mlir::LogicalResult verifyLayout(DotOp dot) {
  DotSpec spec = dot.getSpec();
  ArrayRef<Dim> extents = dot.getExtents();
  bool isPacked = spec.layout == OperandLayout::Packed;
  auto isPerGroup = [](LoadOp load) { return !load || readsPanels(load, 1); };
  Rule fitsAlgorithm{};
  switch (spec.algorithm) {
  case Algorithm::Gemm:
    fitsAlgorithm = {isPacked || (spec.arithmetic != Arithmetic::Int8 && extents.size() == 1),
                     "floats and one extent for a strided gemm"};
    break;
  case Algorithm::Depthwise:
    fitsAlgorithm = {!isPacked && spec.arithmetic != Arithmetic::Int16,
                     "a strided operand, and no 16-bit arithmetic, for depthwise"};
    break;
  case Algorithm::Winograd2:
  case Algorithm::Winograd4:
    fitsAlgorithm = {isPacked && spec.arithmetic != Arithmetic::Int8 && extents.size() >= 3 &&
                         extents.end()[-3] == 3 && extents.end()[-2] == 3,
                     "packed floats and a 3 x 3 window for Winograd's algorithm"};
  }
  return need(dot, {fitsAlgorithm,
                    {!isPacked || (readsPanels(dot.getRight(), spec.interleave()) &&
                                   isPerGroup(dot.getScale()) && isPerGroup(dot.getZero())),
                     "a packed operand to have the shape of panels"}});
}

/// What needs facts about dims is checked by `verifyKernels`.
mlir::LogicalResult DotOp::verify() {
  return mlir::success(succeeded(need(*this, {hasBlock(getBody(), 0, getExtents().size())})) &&
                       succeeded(verifyForm(*this)) && succeeded(verifyTypes(*this)) &&
                       succeeded(verifyLayout(*this)));
}

} // namespace tenon
