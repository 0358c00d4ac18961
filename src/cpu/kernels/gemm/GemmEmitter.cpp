#include "cpu/kernels/gemm/GemmEmitter.h"

#include "cpu/kernels/gemm/PackPanels.h"
#include "cpu/partition/Rows.h"
#include "fusion/Bounds.h"
#include "interpreter/Interpreter.h"

namespace tenon::cpu {

/// Rounding errors grow with the K blocks that are added in a row. After so many, the sums are set
/// aside.
static constexpr int64_t kBlocksInPart = 256;

static bool endsGroup(GenerateOp kernel) {
  auto group = dyn_cast<GroupOp>(kernel->getParentOp());
  return group && yieldedBy(group.getBody())[0] == kernel;
}

GemmEmitter::GemmEmitter(GenerateOp kernel, Task &task, bool isGemvOnly)
    : body(task), matrices(kernel, /*followsLeft=*/endsGroup(kernel)),
      batch(body.merge(matrices.batch)), batches(product(matrices.batch.extents)),
      row(body.merge(matrices.rows)), rows(product(matrices.rows.extents)), code(task.code),
      caches(task.context.target.caches), kernel(kernel), dot(dotOf(kernel)),
      macrokernel(task.context, rows, matrices.columns, dot.getSpec(),
                  isa<GroupOp>(kernel->getParentOp()) ? bandRows(task.context.target.mr) : anyRows),
      right(dot, matrices, body, task.context),
      packsKBlocks(isStridedGemm(dot) && !isa<GroupOp>(kernel->getParentOp())),
      isGemvOnly(isGemvOnly),
      wordElements(dot.getArithmetic() == Arithmetic::Int8 ? bytesInWord : 1) {
  if (!isa<GroupOp>(kernel->getParentOp()))
    macrokernel.allowAnyHeight();
  AxisGroup inner{symbolsIn(dot.getBody().getArguments()), Dims(dot.getExtents())};
  k = inner.indices.pop_back_val();
  depth = floorDiv(inner.extents.pop_back_val(), wordElements);
  tap = body.merge(inner);
  taps = product(inner.extents).offset();
  for (int64_t count = 2; count <= std::min(taps, mostBlockTaps); ++count)
    if (taps % count == 0 && body.known().proves(le(depth * count, mostBlockDepth(caches))))
      blockTaps = count;

  // Zero times a weight that is not finite is NaN.
  skipsPadding = taps > 1 && dot.getLeft().guard != 1 && !macrokernel.isInt16() &&
                 dtypeOf(dot.getRight()) == DType::F32 &&
                 isFiniteConstant(dot.getRight().getInput());
  pointers = code.stackArray(code.getPtrTy(), blockTaps * mr());
  if (isGemvOnly)
    return;
  if (right.isNarrow() && !macrokernel.isInt16()) {
    // An odd number of lines apart, so that the panels fall into different sets of the cache.
    panelStride = (mostBlockDepth(caches) + 1) * panelWidth;
    widened = body.scratch(mostBlockColumns / panelWidth * panelStride * sizeof(float));
  } else if (dot.getLayout() == OperandLayout::Packed) {
    panelStride = terms() * panelWidth;
  } else if (packsKBlocks) {
    panelStride = mostRepackedDepth(caches) * panelWidth;
    packed = code.stackArray(code.getFloatTy(), mostRepackedDepth(caches) * mostBlockColumns);
  } else {
    panelStride = ceilDiv(depth, panelWidth) * panelWidth * panelWidth;
    packed = body.scratch(ceilDiv(matrices.columns, panelWidth) * panelStride * sizeof(float));
  }
  if (macrokernel.isInt16())
    prepareInt16(task);
  else if (isFloat(dtypeOf(dot)) && !isa<GroupOp>(kernel->getParentOp()) &&
           !body.known().proves(le(kBlocks(), kBlocksInPart)))
    earlierParts = body.scratch(mostBlockRows(mr()) * mostBlockColumns * int64_t{sizeof(float)});
}

GemmShape GemmEmitter::shape() const {
  return {batches,
          rows,
          matrices.columns,
          terms(),
          mr(),
          macrokernel.blockWidth(),
          right.isGemvOfWeight(),
          panelsInStrip(code.target())};
}

void GemmEmitter::prepareInt16(Task &task) {
  int16.emplace(body, task.context, macrokernel, depth, taps, min(rows, mostBlockRows(mr())));
  if (right.isNarrow())
    return int16->readQuantized(PanelFormat(dot));
  if (packed) {
    rounded =
        body.scratch(ceilDiv(matrices.columns, panelWidth) * int16->panelStride() * sizeof(float));
    return;
  }
  mlir::Operation *panels = storedConstantOf(dot.getRight().getInput());
  rounded = task.capture(int16->weightOf(
      product(shapeOf(panels->getResult(0))).offset(), [panels] { return evaluateOp(panels, {}); },
      panels, 0));
}

void GemmEmitter::roundRows(Range<Val> blockRows) {
  Val runs = code.stackArray(code.getPtrTy(), mostBlockRows(mr()));
  body.setSymbol(k, code.word(0));
  code.loop(code.word(0), code.word(taps), 1, [&](Val number) {
    body.setSymbol(tap, number);
    code.loop(blockRows.begin, blockRows.end, 1, [&](Val position) {
      body.setSymbol(row, position);
      code.store(body.pointerTo(dot.getLeft(), depth.constant().value_or(0)),
                 code.at(runs, code.getPtrTy(), position - blockRows.begin));
    });
    int16->roundRows(runs, number, code.word(0), blockRows.end - blockRows.begin);
  });
}

void GemmEmitter::pack(Range<Val> steps, Range<Val> columns) {
  packPanels(body, StoredFactor::rightOf(dot), {k, depth, steps.begin, steps.end},
             {matrices.column, matrices.columns, columns.begin, columns.end}, packed,
             body.index(panelStride));
}

void GemmEmitter::startBatch(Val number) {
  currentBatch = number;
  body.setSymbol(batch, number);
  if (packed && !packsKBlocks)
    whenGemm([&] {
      pack({code.word(0), body.index(depth)}, {code.word(0), body.index(matrices.columns)});
      if (int16)
        int16->roundPanels(packed, body.index(panelStride),
                           body.index(ceilDiv(matrices.columns, panelWidth)), rounded);
    });
}

void GemmEmitter::whenGemm(function_ref<void()> emit) {
  if (isGemvOnly)
    return;
  Val hasFewRows = isGemv();
  hasFewRows ? code.when(~hasFewRows, emit) : emit();
}

Val GemmEmitter::panelsOf(Val batchNumber, Val firstColumn) {
  if (packsKBlocks)
    return packed;
  auto panelAt = [&](Val number) {
    return code.atFloat(int16 ? rounded : packed,
                        number * body.index(int16 ? int16->panelStride() : panelStride));
  };
  if (packed)
    return panelAt(quotient(firstColumn, panelWidth));
  body.setSymbol(batch, batchNumber);
  Val first =
      rounded ? panelAt(right.panelNumberAt(firstColumn)) : right.panelAt(firstColumn).values;
  body.setSymbol(batch, currentBatch);
  return first;
}

Split GemmEmitter::splitDepth() const {
  return Split::ofReduction(depth, packed ? mostRepackedDepth(caches) : mostBlockDepth(caches),
                            right.depthUnit());
}

GemmEmitter::KBlock GemmEmitter::locateKBlock(Val number) {
  Split split = splitDepth();
  Vals digits = digitsOf(number, {code.word(0), body.index(split.parts)});
  Val firstTap = digits[0] * blockTaps;
  auto [start, end] = split.part(digits[1], [&](Dim dim) { return body.index(dim); });
  return {firstTap, start, end - start,
          packsKBlocks ? code.word(0) : (firstTap * body.index(depth) + start) * panelWidth};
}

Val GemmEmitter::preparePanels(const KBlock &kBlock, Range<Val> columns) {
  Val end = kBlock.start + kBlock.depth;
  if (packsKBlocks)
    whenGemm([&] { pack({kBlock.start, end}, columns); });
  if (!right.isNarrow())
    return code.atFloat(panelsOf(currentBatch, columns.begin), kBlock.offset);
  whenGemm([&] {
    right.widen(columns.begin, columns.end, kBlock.start, end, widened, body.index(panelStride));
  });
  return widened;
}

void GemmEmitter::multiply(const Block &block) {
  if (int16)
    return multiplyInt16(block);
  Val isGemv = right.isGemv();
  Val count = body.index(kBlocks());
  if (isGemv)
    count = select(isGemv, code.word(1), count);
  Val height = block.rows.end - block.rows.begin;
  Val strips = ceilQuotient(height, mr());
  int64_t lineBytes = right.lineBytes();
  code.loop(code.word(0), count, 1, [&](Val number) {
    KBlock kBlock = locateKBlock(number);
    Val isLast = isEqual(number + 1, count);
    Val next;
    if (block.upcoming && !packsKBlocks)
      next = select(isLast, block.upcoming,
                    code.at(panelsOf(currentBatch, block.columns.begin), code.getInt8Ty(),
                            quotient(locateKBlock(number + 1).offset, panelWidth) * lineBytes));
    Prefetch prefetch = macrokernel.share(next, lineBytes, body.index(terms() * lineBytes), strips);
    Val panels = preparePanels(kBlock, block.columns);

    code.loop(code.word(0), strips, 1, [&](Val position) {
      auto [begin, end] = macrokernel.locateStrip(position, height);
      Range<Val> strip{block.rows.begin + begin, block.rows.begin + end};
      Val sums = block.sumsOf(strip.begin);
      Range<Val> live = emitPointers(strip, kBlock);
      whenGemm([&] {
        macrokernel.emit({code.at(pointers, code.getPtrTy(), live.begin * mr()),
                          live.end - live.begin, kBlock.depth,
                          code.atFloat(panels, live.begin * kBlock.depth * panelWidth),
                          body.index(panelStride), sums, block.sumStride,
                          (earlierParts ? number % kBlocksInPart : number) > 0, end - begin,
                          block.columns.end - block.columns.begin},
                         position, prefetch);
      });
      if (isGemv)
        code.when(isGemv, [&] { emitGemv(block, strip, position, strips); });
      if (earlierParts)
        code.when(
            (count > kBlocksInPart) & (isLast | isEqual((number + 1) % kBlocksInPart, 0)),
            [&] { addEarlierParts({begin, end}, sums, block.sumStride, number >= kBlocksInPart); });
      if (block.finish)
        code.when(isLast, [&] { block.finish(strip); });
    });
  });
}

void GemmEmitter::addEarlierParts(Range<Val> strip, Val sums, Val sumStride, Val hasEarlier) {
  auto *vector = llvm::FixedVectorType::get(code.getFloatTy(), panelWidth);
  code.loop(strip.begin, strip.end, 1, [&](Val position) {
    code.loop(code.word(0), code.word(mostBlockColumns), panelWidth, [&](Val column) {
      Val own = code.atFloat(sums, (position - strip.begin) * sumStride + column);
      Val earlier = code.atFloat(earlierParts, position * mostBlockColumns + column);
      Val total = code.load(vector, own);
      total = select(hasEarlier, total + code.load(vector, earlier), total);
      code.store(total, own);
      code.store(total, earlier);
    });
  });
}

void GemmEmitter::multiplyInt16(const Block &block) {
  auto [firstRow, endRow] = block.rows;
  auto finish = [&](Val top, Val bottom) {
    if (block.finish)
      block.finish({firstRow + top, firstRow + bottom});
  };
  PanelPointers stored = right.isNarrow() ? right.panelAt(block.columns.begin) : PanelPointers();
  whenGemm([&] {
    int16->multiply(
        {code.word(0), endRow - firstRow, block.columns.end - block.columns.begin,
         panelsOf(currentBatch, block.columns.begin), block.upcoming, block.sumStride, false,
         stored.zeros, stored.scales},
        [&](Val top) { return block.sumsOf(firstRow + top); }, finish);
  });
  // Only attention takes GEMV here, and that stays f32.
  if (Val hasFewRows = isGemv())
    code.loop(firstRow, select(hasFewRows, endRow, firstRow), mr(), [&](Val top) {
      Range<Val> strip{top, atMost(top + mr(), endRow)};
      emitPointers(strip, {code.word(0), code.word(0)});
      emitGemv(block, strip);
    });
}

void GemmEmitter::emitGemv(const Block &block, Range<Val> strip, Val position, Val strips) {
  auto [first, end] = block.columns;
  GemvStrip own{pointers,    strip.end - strip.begin,   body.index(depth),
                end - first, block.sumsOf(strip.begin), block.sumStride};
  if (right.hasSeveralStrips() == -1)
    return right.emitGemv(own, first, macrokernel.blockWidth());
  Val areSeveral = body.index(right.hasSeveralStrips()) >= 0;
  code.when(~areSeveral, [&] { right.emitGemv(own, first, macrokernel.blockWidth()); });
  code.when(areSeveral, [&] {
    right.emitOneOfStrips(own, first, splitDepth(), position, strips,
                          block.upcoming ? block.upcoming : panelsOf(currentBatch, first));
  });
}

void GemmEmitter::sumGemvPart(Val column, Range<Val> steps, Val sums, Val sumStride) {
  Val zero = code.word(0), height = body.index(rows);
  emitPointers({zero, height}, {zero, zero});
  right.emitGemvParts({pointers, height, body.index(depth), code.word(panelWidth), sums, sumStride},
                      column, steps);
}

void GemmEmitter::emitEpilogues(Range<Val> strip, Range<Val> columns, Val sums, Val sumStride) {
  code.loop(strip.begin, strip.end, 1, [&](Val position) {
    body.setSymbol(row, position);
    body.emitEpilogues(kernel, columns.begin, columns.end,
                       code.atFloat(sums, (position - strip.begin) * sumStride));
  });
}

void GemmEmitter::emitBlock(Range<Val> blockRows, Val firstColumn, Val width, Val upcoming) {
  Val sums = code.stackArray(code.getFloatTy(), mostBlockRows(mr()) * mostBlockColumns);
  Val stride = atLeast(width, mostBlockColumns);
  // With one K block, every strip can use the same few cache lines.
  auto sumsOf = [&](Val top) {
    return code.atFloat(
        sums, select(body.index(kBlocks()) > 1, top - blockRows.begin, code.word(0)) * stride);
  };
  Range<Val> columns{firstColumn, atMost(firstColumn + width, body.index(matrices.columns))};
  multiply({blockRows, columns, upcoming, sumsOf, stride,
            [&](Range<Val> strip) { emitEpilogues(strip, columns, sumsOf(strip.begin), stride); }});
}

void GemmEmitter::sumRows(Range<Val> blockRows, Val sums, Val sumStride) {
  if (int16)
    whenGemm([&] { roundRows(blockRows); });
  Val columns = body.index(matrices.columns);
  int64_t width = macrokernel.blockWidth();
  code.loop(code.word(0), columns, width, [&](Val column) {
    auto sumsOf = [&](Val top) {
      return code.atFloat(sums, (top - blockRows.begin) * sumStride + column);
    };
    multiply({blockRows, {column, atMost(column + width, columns)}, {}, sumsOf, sumStride});
  });
}

Range<Val> GemmEmitter::emitPointers(Range<Val> strip, const KBlock &kBlock) {
  body.setSymbol(k, kBlock.start * wordElements);
  Val zero = code.word(0), all = code.word(blockTaps);
  Vals live;
  // The lanes are the rows.
  body.inTurn(row, strip.begin, strip.end, mr(), [&] {
    Val isRow = code.laneNumbers(mr()) < strip.end - strip.begin;
    live = code.loop(zero, all, 1, {all, zero}, [&](Val offset, ArrayRef<Val> before) {
      body.setSymbol(tap, kBlock.firstTap + offset);
      code.store(body.pointerTo(dot.getLeft(), mostBlockDepth(caches)).spread(mr()),
                 code.at(pointers, code.getPtrTy(), offset * mr()));
      Val isInside = any(isRow & (body.index(dot.getLeft().guard) > 0));
      return Vals{select(isInside, atMost(before[0], offset), before[0]),
                  select(isInside, offset + 1, before[1])};
    });
  });
  return skipsPadding ? Range<Val>{atMost(live[0], live[1]), live[1]} : Range<Val>{zero, all};
}

} // namespace tenon::cpu
