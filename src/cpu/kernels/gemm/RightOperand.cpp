#include "cpu/kernels/gemm/RightOperand.h"

#include "core/builder/Builder.h"
#include "cpu/kernels/gemm/IntegerGemv.h"
#include "cpu/kernels/gemm/MicrokernelEmitter.h"
#include "cpu/partition/Gemm.h"

namespace tenon::cpu {

/// Packing keys costs as much as summing across lanes does for about this many rows.
static constexpr int64_t mostRowsInPlace = 12;

/// Up to so many strips widen a half type in registers faster than GEMM does in memory. With
/// AVX-512, Intel's cores widen in the same two pipes that multiply.
static int64_t mostHalfStrips(const Target &target) {
  return target.level == Target::Level::X86V4 ? 4 : 8;
}

RightOperand::RightOperand(DotOp dot, const Matrices &matrices, BodyEmitter &body,
                           EmitContext &context)
    : dot(dot), body(body), context(context), rows(product(matrices.rows.extents)),
      column(matrices.column), columns(matrices.columns), depth(dot.getExtents().back()) {
  if (dot.getLayout() == OperandLayout::Packed && isFloat(dtypeOf(dot)) &&
      (dot.getScale() || !multipliesInt16(dot.getSpec(), context.target)))
    panelFormat.emplace(dot);
  kind = chooseGemv();
}

int64_t RightOperand::mostGemvRows() const {
  if (!panelFormat)
    return mostRowsInPlace;
  return context.target.mr * (panelFormat->isHalf() ? mostHalfStrips(context.target) : 1);
}

/// A number that divides `dim`, whatever its symbols are.
static int64_t constantFactorOf(Dim dim) {
  int64_t factor = dim.offset();
  for (const Term &term : dim.terms())
    factor = std::gcd(factor, term.coefficient);
  return std::max<int64_t>(std::abs(factor), 1);
}

RightOperand::Gemv RightOperand::chooseGemv() {
  if (!isFloat(dtypeOf(dot)) || dot.getExtents().size() != 1 || dot.getLeft().guard != 1 ||
      constantFactorOf(rows) > mostGemvRows() || body.known().proves(gt(rows, mostGemvRows())))
    return Gemv::None;
  if (dot.getLayout() == OperandLayout::Packed)
    return panelFormat && depth.constant() && depth.offset() % gemvUnroll == 0 &&
                   panelFormat->groupSize % gemvUnroll == 0
               ? Gemv::Panels
               : Gemv::None;

  Dim k = symbolOf(dot.getBody().getArguments().back());
  runs = RunLayout::of(dot, k, column, body.known());
  if (runs)
    return isShortRun(depth) ? Gemv::Columns : Gemv::None;
  runs = RunLayout::of(dot, column, k, body.known());
  // A block of columns may start inside a group.
  bool cutsGroups = runs && runs->format.groupSize && columns.offset() > mostBlockColumns;
  return runs && isRun(columns) && !cutsGroups ? Gemv::Rows : Gemv::None;
}

Dim RightOperand::addressOf(LoadOp load) {
  Substitution origin;
  for (Dim symbol : symbolsIn(dot.getBody().getArguments()))
    origin[symbol] = 0;
  return substitute(load.getAddress(), origin);
}

Val RightOperand::pointerAt(LoadOp load, Val first) {
  body.setSymbol(column, first);
  return body.pointerTo(load.getInput(), addressOf(load));
}

Val RightOperand::panelNumberAt(Val first) {
  body.setSymbol(column, first);
  return quotient(body.index(addressOf(dot.getRight())),
                  body.index(product(dot.getExtents()) * panelWidth));
}

PanelPointers RightOperand::panelAt(Val first) {
  Val values = pointerAt(dot.getRight(), first);
  return {values, dot.getZero() ? pointerAt(dot.getZero(), first) : values,
          dot.getScale() ? pointerAt(dot.getScale(), first) : values};
}

int64_t RightOperand::lineBytes() const {
  return panelFormat ? panelFormat->lineBytes() : panelRowBytes;
}

void RightOperand::widen(Val firstColumn, Val endColumn, Val begin, Val end, Val panels,
                         Val panelStride) {
  widenPanels(context, PanelFormat(dot), panelAt(firstColumn), body.index(depth),
              endColumn - firstColumn, begin, end, panels, panelStride);
}

Val RightOperand::isGemv() {
  return kind == Gemv::None ? Val() : body.index(rows) <= mostGemvRows();
}

Dim RightOperand::isGemvOfWeight() const {
  return kind == Gemv::Panels ? mostGemvRows() - rows : -1;
}

Dim RightOperand::hasSeveralStrips() const {
  int64_t mr = context.target.mr;
  return kind == Gemv::Panels && mostGemvRows() > mr ? rows - mr - 1 : -1;
}

void RightOperand::emitOneOfStrips(const GemvStrip &strip, Val first, const Split &blocks,
                                   Val number, Val count, Val later) {
  Val step = ceilQuotient(count.like(lineBytes()), atLeast(count, 2));
  Code &code = step.code();
  Val share = strip.depth * step * panelsInStrip(context.target);
  emitGemvOfHalves(context, strip, blocks, PanelFormat(dot), panelAt(first),
                   code.at(later, code.getInt8Ty(), number * share), step);
}

Split RightOperand::gemvParts() const {
  // Integer GEMV rounds a whole row at once.
  return kind == Gemv::Panels && panelFormat &&
                 mostIntegerRows(*panelFormat, depth.offset(), context.target) == 0
             ? splitGemvDepth(columns, depth)
             : Split{depth, depth, 1};
}

void RightOperand::emitGemvParts(const GemvStrip &strip, Val first, Range<Val> steps) {
  Sizes heights;
  for (int64_t height = 1; height <= context.target.mr; ++height)
    if (height % constantFactorOf(rows) == 0 && body.known().prove(eq(rows, height)) != Proof::No)
      heights.push_back(height);
  emitPackedGemv(context, strip, heights, gemvParts(), steps, PanelFormat(dot), panelAt(first));
}

void RightOperand::emitGemv(const GemvStrip &strip, Val first, int64_t blockWidth) {
  if (panelFormat)
    return emitGemvParts(strip, first, {strip.depth.like(0), strip.depth});
  if (!runs)
    return;
  body.setSymbol(column, first);
  body.setSymbol(symbolOf(dot.getBody().getArguments().back()), first.like(0));
  Runs own = runs->locate(body, (kind == Gemv::Columns ? depth : columns).offset());
  if (kind == Gemv::Columns)
    return emitColumnGemv(context, strip, depth.offset(), own);
  for (int64_t width : {blockWidth, columns.offset() % blockWidth})
    if (width > 0 && width <= columns.offset())
      first.code().when(isEqual(strip.width, width),
                        [&] { emitRowGemv(context, strip, width, own); });
}

} // namespace tenon::cpu
