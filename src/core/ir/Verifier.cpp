/// What can be checked from an op's own types. Relations that need facts, such as that a reshape
/// keeps its number of elements, are the builder's to require.

#include "core/Quantization.h"
#include "core/ir/Ops.h"
#include "core/ir/Rules.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/BuiltinTypes.h"

namespace tenon {
namespace {

using mlir::LogicalResult;
using mlir::Value;
using mlir::ValueRange;

size_t rankOf(Value tensor) { return shapeOf(tensor).size(); }
bool isAxis(int64_t axis, size_t rank) { return axis >= 0 && std::cmp_less(axis, rank); }
bool isScalar(Value value) { return isa<TensorType>(value.getType()) && rankOf(value) == 0; }
bool isScalarOf(Value value, DType dtype) { return isScalar(value) && dtypeOf(value) == dtype; }
bool sameTypes(ValueRange a, ValueRange b) { return llvm::equal(a.getTypes(), b.getTypes()); }

Rule keepsDType(mlir::Operation *op) {
  return {dtypeOf(op->getOperand(0)) == dtypeOf(op->getResult(0)), "its operand's dtype"};
}
Rule keepsRank(mlir::Operation *op) {
  return {rankOf(op->getOperand(0)) == rankOf(op->getResult(0)), "its operand's rank"};
}
Rule oneDType(ValueRange tensors) {
  return {llvm::all_equal(llvm::map_range(tensors, dtypeOf)), "operands of one dtype"};
}
Rule inScalarBody(mlir::Operation *op) { return {isInScalarBody(op), "to be in a scalar body"}; }

/// `values` can stand for `declared`, in which the symbols that it defines stand for any size.
Rule fits(ValueRange values, ValueRange declared, const char *needs) {
  Dims own = symbolsIn(declared);
  auto dimFits = [&](Dim given, Dim wanted) {
    return given == wanted || llvm::is_contained(own, wanted);
  };
  auto tensorFits = [&](Value given, Value wanted) {
    return dtypeOf(given) == dtypeOf(wanted) &&
           llvm::equal(shapeOf(given), shapeOf(wanted), dimFits);
  };
  return {llvm::equal(values, tensorsIn(declared), tensorFits) &&
              llvm::all_of(own, [&](Dim symbol) { return findAxis(symbol, tensorsIn(declared)); }),
          needs};
}

Rule isScalarBody(mlir::Region &region) {
  mlir::WalkResult walk = region.walk([](mlir::Operation *op) {
    bool isAllowed = isa<ConstantOp, FromDimsOp, MapOp, LoadOp, BindOp, RequireOp, IfOp, FoldOp,
                         DotOp, YieldOp, WriteOp>(op);
    return mlir::WalkResult(
        mlir::success(isAllowed && llvm::all_of(tensorsIn(op->getResults()), isScalar)));
  });
  return {!walk.wasInterrupted(), "a body of scalar ops"};
}

} // namespace

LogicalResult ConstantOp::verify() {
  auto elements = dyn_cast<mlir::DenseIntOrFPElementsAttr>(getValue());
  std::optional<Sizes> sizes = getType().getSizes();
  bool matches = elements && sizes && elements.getType().getShape() == ArrayRef(*sizes) &&
                 elements.getElementType().isIntOrFloat() &&
                 elements.getType().getElementTypeBitWidth() == 8 * bytesOf(getType().getDType());
  return need(*this, {{matches, "dense elements of its shape and element size"}});
}

LogicalResult WeightOp::verify() {
  return need(*this, {{getType().getSizes().has_value(), "a constant shape"},
                      {getPosition() >= 0, "a position that is not negative"}});
}

LogicalResult PrecomputeOp::verify() {
  if (failed(need(*this, {hasBlock(getBody(), 0, 0)})))
    return mlir::failure();
  return need(*this, {{getType().getSizes().has_value(), "a constant shape"},
                      {sameTypes(yieldedBy(getBody()), getResult()), "to yield its type"}});
}

LogicalResult IotaOp::verify() {
  return need(*this, {{rankOf(*this) == 1 && dtypeOf(*this) == DType::I64, "a vector of i64"}});
}

LogicalResult FromDimsOp::verify() {
  std::optional<Sizes> sizes = getType().getSizes();
  return need(*this, {{sizes && mlir::computeProduct(*sizes) == std::ssize(getValues()),
                       "one dim for each element"},
                      {llvm::is_contained({DType::I64, DType::I32, DType::Bool}, dtypeOf(*this)),
                       "a result of i64, i32 or bool"}});
}

LogicalResult ReshapeOp::verify() { return need(*this, {keepsDType(*this)}); }
LogicalResult RefineOp::verify() { return need(*this, {keepsDType(*this), keepsRank(*this)}); }

LogicalResult TransposeOp::verify() {
  ArrayRef<int64_t> order = getPermutation();
  bool isPermutation =
      order.size() == rankOf(getInput()) &&
      llvm::all_of(order, [&](int64_t axis) { return isAxis(axis, order.size()); }) &&
      mlir::isPermutationVector(order);
  return need(*this, {keepsDType(*this),
                      {isPermutation, "a permutation of its operand's axes"},
                      {isPermutation &&
                           mlir::applyPermutation(shapeOf(getInput()), order) == shapeOf(*this),
                       "its operand's dims, permuted"}});
}

LogicalResult BroadcastOp::verify() {
  return need(*this, {keepsDType(*this),
                      {rankOf(getInput()) <= rankOf(*this), "at least its operand's rank"}});
}

LogicalResult SliceOp::verify() {
  return need(*this, {keepsDType(*this),
                      keepsRank(*this),
                      {getStarts().size() == rankOf(*this) && getSteps().size() == rankOf(*this),
                       "a start and a step for each axis"}});
}

LogicalResult PadOp::verify() {
  return need(*this, {keepsDType(*this),
                      keepsRank(*this),
                      {isScalarOf(getValue(), dtypeOf(*this)), "a scalar value of its dtype"},
                      {getLow().size() == rankOf(*this), "a low padding for each axis"}});
}

LogicalResult ConcatOp::verify() {
  auto agrees = [&](Value part) {
    if (!isa<TensorType>(part.getType()) || rankOf(part) != rankOf(*this))
      return false;
    Dims shape(shapeOf(part));
    shape[getAxis()] = shapeOf(*this)[getAxis()];
    return shape == shapeOf(*this) && dtypeOf(part) == dtypeOf(*this);
  };
  bool hasAxis = isAxis(getAxis(), rankOf(*this));
  return need(*this, {{hasAxis && !getParts().empty(), "a part, and an axis in range"},
                      {hasAxis && llvm::all_of(getParts(), agrees),
                       "parts that differ from the result only along the axis"}});
}

template <typename Op> static LogicalResult verifyQuantization(Op op, Value reals, Value codes) {
  Sizes ones(rankOf(codes), 1);
  ArrayRef<int64_t> blocks = op.getBlocks().value_or(ones);
  int64_t bits = op.getBits().value_or(8);
  if (failed(need(op, {{blocks.size() == ones.size() &&
                            llvm::all_of(blocks, [](int64_t block) { return block > 0; }),
                        "a positive block size for each axis"}})))
    return mlir::failure();
  auto countsBlocks = [&](Value parameter) {
    return llvm::all_of_zip(
        shapeOf(parameter), shapeOf(codes), blocks, [](Dim count, Dim size, int64_t block) {
          // Facts may have simplified the quotient of a dynamic size.
          return count == 1 || count == ceilDiv(size, block) || (block > 1 && !size.constant());
        });
  };
  Value scale = op.getScale();
  return need(
      op, {{scale ? dtypeOf(reals) == DType::F32 && dtypeOf(scale) == DType::F32
                  : dtypeOf(reals) == DType::I32 && !isFloat(dtypeOf(op.getZero())),
            "f32 values and scales, or integers and no scale"},
           {isByte(dtypeOf(codes)) && bits >= 1 && bits <= 8, "codes of 1 to 8 bits, in u8 or i8"},
           {shapeOf(reals) == shapeOf(codes), "its operand's shape"},
           {llvm::all_of(op.getOperands().drop_front(), countsBlocks),
            "parameters whose dims are 1 or the number of blocks"}});
}

LogicalResult QuantizeOp::verify() {
  if (dtypeOf(getZero()) != dtypeOf(*this))
    return emitOpError("needs zero points of its codes' dtype");
  return verifyQuantization(*this, getInput(), *this);
}

LogicalResult DequantizeOp::verify() {
  if (!llvm::is_contained({dtypeOf(getCodes()), DType::I32, DType::F32}, dtypeOf(getZero())))
    return emitOpError("needs zero points of its codes' dtype, i32 or f32");
  return verifyQuantization(*this, *this, getCodes());
}

LogicalResult MapOp::verify() {
  const FunctionInfo &info = infoOf(getFunction());
  if (failed(need(*this, {{std::cmp_equal(getNumOperands(), info.arity),
                           "its function's number of operands"}})))
    return mlir::failure();
  bool isSelect = getFunction() == Function::Select;
  DType dtype = dtypeOf(getInputs().back());
  DType result = info.result == FunctionInfo::Result::Same   ? dtype
                 : info.result == FunctionInfo::Result::Bool ? DType::Bool
                                                             : dtypeOf(*this);
  return need(*this,
              {{llvm::all_of(getInputs(), [&](Value x) { return shapeOf(x) == shapeOf(*this); }),
                "operands of its own shape"},
               oneDType(getInputs().drop_front(isSelect ? 1 : 0)),
               {!isSelect || dtypeOf(getOperand(0)) == DType::Bool, "a boolean condition"},
               {info.accepts(dtype), "a dtype that its function accepts"},
               {result == dtypeOf(*this), "its function's result dtype"},
               {getFunction() != Function::Bitcast || bytesOf(dtype) == bytesOf(result),
                "dtypes of one size"}});
}

LogicalResult GatherOp::verify() {
  return need(*this, {keepsDType(*this),
                      {isAxis(getAxis(), rankOf(getInput())), "an axis in range"},
                      {dtypeOf(getIndices()) == DType::I64, "indices of i64"},
                      {rankOf(*this) + 1 == rankOf(getInput()) + rankOf(getIndices()),
                       "the indices' axes in place of one of its input's"}});
}

LogicalResult ReduceOp::verify() {
  Dims shape(shapeOf(getInput()));
  for (int64_t axis : getAxes()) {
    if (!isAxis(axis, shape.size()) || llvm::count(getAxes(), axis) > 1)
      return emitOpError("needs distinct axes in range");
    shape[axis] = 1;
  }
  return need(*this, {keepsDType(*this),
                      {isReduction(getFunction()), "add, mul, min or max"},
                      {shape == shapeOf(*this), "its operand's shape, with 1 on its axes"}});
}

LogicalResult ArgsortOp::verify() {
  return need(*this, {keepsDType(*this),
                      keepsRank(*this),
                      {rankOf(*this) > 0 && dtypeOf(*this) == DType::I64, "an axis of i64 keys"}});
}

LogicalResult MatmulOp::verify() {
  ArrayRef<Dim> left = shapeOf(getLeft());
  ArrayRef<Dim> right = shapeOf(getRight());
  if (left.size() < 2 || right.size() < 2)
    return emitOpError("needs operands of rank 2 or more");
  Dims shape(left);
  shape.back() = right.back();
  return need(*this,
              {keepsDType(*this),
               oneDType({getLeft(), getRight()}),
               {left.back() == right[right.size() - 2], "equal inner dims"},
               {right.size() == 2 || left.drop_back(2) == right.drop_back(2),
                "equal batch dims, or none on the right"},
               {shape == shapeOf(*this), "the rows of the left and the columns of the right"}});
}

LogicalResult ConvolutionOp::verify() {
  size_t spatial = getStrides().size();
  return need(*this, {keepsDType(*this),
                      keepsRank(*this),
                      oneDType({getInput(), getWeights()}),
                      {getGroups() > 0, "a positive number of groups"},
                      {rankOf(*this) == spatial + 2 && rankOf(getWeights()) == spatial + 2 &&
                           getDilations().size() == spatial && getLow().size() == spatial,
                       "a stride, a dilation and a padding for each spatial axis"}});
}

LogicalResult BindOp::verify() {
  return need(*this, {{isScalarOf(getInput(), DType::I64), "an i64 scalar"}});
}

LogicalResult RequireOp::verify() {
  return need(*this, {{getText().size() == getValues().size() + 1, "one more string than values"}});
}

LogicalResult IfOp::verify() {
  if (failed(need(*this, {hasBlock(getThen(), 0, 0), hasBlock(getOtherwise(), 0, 0)})))
    return mlir::failure();
  return need(*this, {{isScalarOf(getCondition(), DType::Bool), "a boolean scalar"},
                      fits(yieldedBy(getThen()), getResults(), "to yield its types"),
                      fits(yieldedBy(getOtherwise()), getResults(), "to yield its types")});
}

LogicalResult WhileOp::verify() {
  if (failed(
          need(*this, {hasBlock(getBody(), getInitial().size(), tokensIn(getResults()).size())})))
    return mlir::failure();
  ValueRange carried = getBody().getArguments();
  return need(*this, {{!getInitial().empty() && isScalarOf(getInitial()[0], DType::Bool),
                       "a boolean scalar first"},
                      fits(getInitial(), carried, "to start from its carried types"),
                      fits(yieldedBy(getBody()), carried, "to yield its carried types"),
                      fits(tensorsIn(carried), getResults(), "results of its carried types")});
}

LogicalResult GenerateOp::verify() {
  if (failed(need(*this, {hasBlock(getBody(), 0, rankOf(*this)), isScalarBody(getBody())})))
    return mlir::failure();
  ValueRange yielded = yieldedBy(getBody());
  return need(*this, {{yielded.size() == 1 && isScalarOf(yielded[0], dtypeOf(*this)),
                       "to yield one scalar of its dtype"}});
}

LogicalResult UpdateOp::verify() {
  if (failed(need(*this, {hasBlock<WriteOp>(getBody(), 1, getSteps().size())})))
    return mlir::failure();
  auto isStep = [&](int64_t axis) { return isAxis(axis, getSteps().size()); };
  return need(*this, {isScalarBody(getBody()),
                      {getTarget().getType() == getType() &&
                           getBody().getArgument(0).getType() == getType(),
                       "its target's type"},
                      {llvm::all_of(getIndependent(), isStep), "independent axes in range"}});
}

LogicalResult WriteOp::verify() {
  Value target = (*this)->getParentOp()->getResult(0);
  return need(*this, {{isScalarOf(getValue(), dtypeOf(target)), "a scalar of the target's dtype"},
                      {getIndex().size() == rankOf(target), "an index for each axis"}});
}

LogicalResult LoadOp::verify() {
  return need(*this, {inScalarBody(*this),
                      keepsDType(*this),
                      {getIndex().size() == rankOf(getInput()), "an index for each axis"}});
}

LogicalResult FoldOp::verify() {
  if (failed(need(*this, {hasBlock(getBody(), getNumResults(), 1)})))
    return mlir::failure();
  return need(*this, {inScalarBody(*this),
                      {getExtents().size() == 1, "one extent"},
                      {sameTypes(getInitial(), getResults()) &&
                           sameTypes(tensorsIn(getBody().getArguments()), getResults()) &&
                           sameTypes(yieldedBy(getBody()), getResults()),
                       "to start from, carry and yield its types"}});
}

LogicalResult AssembleOp::verify() {
  if (failed(need(*this, {hasBlock(getBody(), 0, 0)})))
    return mlir::failure();
  ValueRange yielded = yieldedBy(getBody());
  auto joint = yielded.size() == 1 ? yielded[0].getDefiningOp<ConcatOp>() : ConcatOp();
  auto isOwn = [&](Value part) {
    return part.getDefiningOp<GenerateOp>() && part.getParentRegion() == &getBody() &&
           part.hasOneUse();
  };
  return need(*this,
              {{joint && joint.getType() == getType() && llvm::all_of(joint.getParts(), isOwn),
                "to yield its type, as a concat of kernels of its own"}});
}

LogicalResult GroupOp::verify() {
  if (failed(need(*this, {hasBlock(getBody(), 0, 0)})))
    return mlir::failure();
  return need(*this, {{sameTypes(yieldedBy(getBody()), getResult()), "to yield its type"}});
}

} // namespace tenon
