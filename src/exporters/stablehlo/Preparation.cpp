#include "exporters/stablehlo/Preparation.h"

#include "dim/Joined.h"
#include "exporters/ByteProducts.h"
#include "exporters/Elementary.h"
#include "exporters/whole/Forms.h"
#include "exporters/whole/Lanes.h"
#include "exporters/whole/Rewriting.h"
#include "exporters/whole/WholeTensors.h"
#include "transforms/Passes.h"

namespace tenon::stablehlo {
namespace {

using namespace exporters;
using enum Function;

Tensor expandQuantization(mlir::Operation *op) {
  if (auto encode = dyn_cast<QuantizeOp>(op))
    return encode.expand();
  auto decode = dyn_cast<DequantizeOp>(op);
  return decode ? decode.expand() : Tensor();
}

Tensor simplifyContraction(mlir::Operation *op, bool usesDynamicOps) {
  if (!has<traits::Contraction>(op))
    return {};
  mlir::Value result = op->getResult(0), left = op->getOperand(0), right = op->getOperand(1);
  if (hasNoElements(shapeOf(right)) || hasNoElements(shapeOf(result)))
    return zerosOf(shapeOf(result), dtypeOf(result));
  if (auto convolution = dyn_cast<ConvolutionOp>(op))
    return shapeOf(left).size() == 2 ? byElements(op)
           : usesDynamicOps          ? Tensor()
                                     : withStaticWindows(convolution);
  // IREE 3.14 fails to do this itself.
  bool isOuterProduct = shapeOf(left).back() == 1 && !isStatic(shapeOf(result));
  return isOuterProduct ? tensorOf(left) * tensorOf(right) : Tensor();
}

/// IREE 3.14 pads a dynamic shape only by constants, and does not crop it.
Tensor padByIndices(mlir::Operation *op) {
  auto padding = dyn_cast<PadOp>(op);
  if (!padding || (isStatic(shapeOf(padding.getInput())) && isStatic(shapeOf(padding)) &&
                   isStatic(padding.getLow())))
    return {};
  for (auto [size, low, wanted] :
       llvm::zip_equal(shapeOf(padding.getInput()), padding.getLow(), shapeOf(padding)))
    if (!(low.constant() >= 0 && simplify(wanted - size - low).constant() >= 0))
      return byElements(op);
  return {};
}

/// Where sizes come from data, IREE 3.14 cannot launch a kernel that has a slice or a pad fused in.
Tensor withoutFusedViews(mlir::Operation *op) {
  auto isFromData = [](Dim size) {
    return !llvm::all_of(size.symbols(),
                         [](Dim symbol) { return Builder::current().facts().isInput(symbol); });
  };
  if (!isa<SliceOp, PadOp>(op) || llvm::none_of(shapeOf(op->getResult(0)), isFromData))
    return {};
  Tensor x = tensorOf(op->getOperand(0));
  for (auto [axis, size] : llvm::enumerate(shapeOf(op->getResult(0)))) {
    auto at = static_cast<int64_t>(axis);
    if (auto part = dyn_cast<SliceOp>(op)) {
      Dim start = part.getStarts()[axis], step = part.getSteps()[axis];
      if (size != x.dim(at) || step != 1)
        x = gather(x, combine(Add, fromDim(start), combine(Mul, fromDim(step), iota(size))), at);
      continue;
    }
    auto border = [&](Dim width) {
      Dims shape = x.shape();
      shape[axis] = width;
      return broadcastTo(tensorOf(cast<PadOp>(op).getValue()), shape);
    };
    Dim low = cast<PadOp>(op).getLow()[axis];
    x = concat({border(low), x, border(size - low - x.dim(at))}, at);
  }
  return x;
}

/// IREE 3.14 takes no other pool with a dynamic shape, or miscounts its windows.
bool isCommonPool(const Pooling &pool) {
  const Windows &windows = pool.windows;
  return dtypeOf(pool.input) == DType::F32 &&
         (windows.taps.size() == 2 || windows.taps.size() == 3) &&
         llvm::all_of(windows.low, [](Dim low) { return low.constant() >= 0; }) &&
         llvm::all_of(windows.dilations, [](int64_t dilation) { return dilation == 1; });
}

/// A scatter writes in any order. So all the writes to a row are given the value of the last.
Tensor inOrder(RowWrite write) {
  Tensor rows = tensorOf(write.rows);
  Tensor none = zerosOf({shapeOf(write.target).front(), 1}, DType::I64);
  Tensor last = build(
      RowWrite{valueOf(none), write.rows, valueOf(unsqueeze(iota(rows.dim(0)), 1)), Max, false});
  write.updates = valueOf(gather(tensorOf(write.updates), squeeze(gather(last, rows, 0), 1), 0));
  return build(write);
}

/// IREE 3.14 takes a `dynamic_update_slice` only with static shapes.
Tensor bySelection(const BlockWrite &write) {
  Tensor target = tensorOf(write.target), block = tensorOf(write.block);
  Tensor isWritten = scalar(1, DType::Bool);
  for (auto [axis, start, size, length] :
       llvm::enumerate(write.starts, block.shape(), target.shape())) {
    if (size == length)
      continue;
    Tensor offsets = iota(length) - fromDim(start);
    Tensor isInside = (offsets >= 0) & (offsets < fromDim(size));
    isWritten = combine(Min, isWritten,
                        reshape(isInside, joined(length, Dims(target.rank() - axis - 1, 1))));
    if (size != 1)
      block = gatherClamped(block, offsets, static_cast<int64_t>(axis));
  }
  return where(isWritten, block, target);
}

Tensor simplifyWrite(UpdateOp op, bool usesDynamicOps) {
  auto form = writeOf(op);
  if (auto *rows = std::get_if<RowWrite>(&form))
    return rows->isUnique || rows->combine ? Tensor() : inOrder(*rows);
  bool isTaken = usesDynamicOps || (isStatic(shapeOf(op)) && isStatic(op.getSteps()));
  return isTaken ? Tensor() : bySelection(std::get<BlockWrite>(form));
}

bool isMissing(MapOp op) {
  Function function = op.getFunction();
  return (function == Pow && isInteger(dtypeOf(op))) ||
         llvm::is_contained(
             {Trunc, Erf, Erfc, Lgamma, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh},
             function);
}

/// StableHLO leaves a NaN, and a value out of range, to the back end.
Tensor saturated(Tensor real, DType dtype) {
  real = convert(real, accumulatorOf(real.dtype()));
  int bits = static_cast<int>(bitsOf(dtype)) - (isSigned(dtype) ? 1 : 0);
  double beyond = std::ldexp(1, bits);
  Tensor inside = where(equal(real, real), maximum(real, isSigned(dtype) ? -beyond : 0), 0);
  if (bits <= 16)
    return convert(minimum(inside, beyond - 1), dtype);
  Tensor fits = inside < beyond;
  return where(fits, convert(where(fits, inside, 0), dtype), constant(identityOf(Min, dtype)));
}

/// `1 + tanh(x)`, as in a GELU, would keep little but the error of a back end's `tanh` where that
/// is near -1.
Tensor onePlusTanh(ArrayRef<Tensor> terms) {
  for (int side : {0, 1})
    if (auto curve = valueOf(terms[side]).getDefiningOp<MapOp>();
        curve && curve.getFunction() == Tanh && dtypeOf(curve) == DType::F32 &&
        terms[1 - side].uniformValue() == 1)
      return 2 / (1 + exp(-2 * tensorOf(curve.getInputs().front())));
  return {};
}

/// The cases in which StableHLO's function differs from the core's, or does not take the dtype.
Tensor matchMeaning(mlir::Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  if (!map)
    return {};
  Tensors x = tensorsOf(map.getInputs());
  DType dtype = x.back().dtype();
  switch (map.getFunction()) {
  case Convert:
    if (dtypeOf(map) == DType::Bool)
      return ~equal(x[0], 0);
    return isFloat(dtype) && isInteger(dtypeOf(map)) ? saturated(x[0], dtypeOf(map)) : Tensor();
  case Add:
    return onePlusTanh(x);
  case Abs:
    return isUnsigned(dtype) ? x[0] : Tensor();
  case Neg:
    return isUnsigned(dtype) ? 0 - x[0] : Tensor();
  case Less:
    return dtype == DType::Bool ? ~x[0] & x[1] : Tensor();
  case LessEqual:
    return dtype == DType::Bool ? ~x[0] | x[1] : Tensor();
  default:
    return {};
  }
}

} // namespace

void prepare(mlir::func::FuncOp function, bool usesDynamicOps) {
  // These steps fold no constants, so that weights keep their 8 bits.
  makeIntegerProducts(function);
  rewriteOps(function, nullptr, asProductOfBytes);
  rewriteOps(function, nullptr, expandQuantization);
  rewriteOps(function, nullptr,
             [&](mlir::Operation *op) { return simplifyContraction(op, usesDynamicOps); });
  if (!usesDynamicOps)
    rewriteOps(function, nullptr, padByIndices);

  lowerToWholeTensors(function, [&](const Pooling &pool) {
    return usesDynamicOps || isCommonPool(pool) ||
           (isStatic(shapeOf(pool.input)) && isStatic(pool.windows.low));
  });
  rewriteOps(function, nullptr, [&](mlir::Operation *op) {
    return isa<UpdateOp>(op) ? simplifyWrite(cast<UpdateOp>(op), usesDynamicOps) : Tensor();
  });
  if (!usesDynamicOps)
    rewriteOps(function, nullptr, withoutFusedViews);
  rewriteOps(function, nullptr, [](mlir::Operation *op) {
    auto map = dyn_cast<MapOp>(op);
    return map && isMissing(map) ? inSimplerFunctions(map.getFunction(), tensorsOf(map.getInputs()))
                                 : Tensor();
  });
  rewriteOps(function, nullptr, matchMeaning);
  simplifyOps(function);
}

} // namespace tenon::stablehlo
