#include "cpu/kernels/gemm/WeightInPlace.h"

#include "core/builder/Builder.h"
#include "cpu/codegen/Conversions.h"

namespace tenon::cpu {

/// A smaller matrix is cheap to pack, and the other steps of these kernels would cost more.
static constexpr int64_t fewestColumns = 128, leastDepth = 64;
/// The K blocks are added in a row, so rounding errors would grow beyond this.
static constexpr int64_t mostDepth = 1 << 15;

std::optional<WeightInPlace> WeightInPlace::of(GenerateOp kernel, const Facts &facts) {
  DotOp dot = dotOf(kernel);
  if (!isStridedGemm(dot) || dot.getArithmetic() != Arithmetic::F32 || dot.getLeft().guard != 1 ||
      dot.getScale())
    return std::nullopt;
  Matrices matrices(kernel);
  int64_t depth = dot.getExtents().back().constant().value_or(0);
  int64_t columns = matrices.columns.constant().value_or(0);
  Dim step = symbolOf(dot.getBody().getArguments().back());
  Dim address = facts.simplify(dot.getRight().getAddress());
  std::optional<Dim> down = strideIn(address, step), across = strideIn(address, matrices.column);
  if (product(matrices.batch.extents) != 1 || depth < leastDepth || depth > mostDepth ||
      columns < fewestColumns || !down || !down->constant() || !across || !across->constant() ||
      (*down != 1 && *across != 1))
    return std::nullopt;
  return WeightInPlace{
      dot.getRight(), dtypeOf(dot.getRight()), step, matrices.column, depth, columns,
      down->offset(), across->offset()};
}

Val WeightInPlace::at(BodyEmitter &body, Val atStep, Val atColumn) const {
  Code &code = atStep.code();
  body.setSymbol(step, code.word(0));
  body.setSymbol(column, code.word(0));
  LoadOp first = load;
  return code.at(body.pointerTo(first.getInput(), first.getAddress()), storageType(code, dtype),
                 atStep * stepStride + atColumn * columnStride);
}

Val loadWidened(Val pointer, DType dtype, int64_t lanes, int64_t count) {
  Code &code = pointer.code();
  auto *vector = llvm::FixedVectorType::get(storageType(code, dtype), lanes);
  Val stored = count >= lanes
                   ? code.load(vector, pointer)
                   : code.val(code.CreateMaskedLoad(vector, pointer, llvm::Align(1),
                                                    code.laneNumbers(lanes) < count,
                                                    llvm::Constant::getNullValue(vector)));
  return fromStorage(stored, dtype);
}

} // namespace tenon::cpu
