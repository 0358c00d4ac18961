#include "cpu/kernels/gemm/GemmEmitter.h"

#include "cpu/kernels/gemm/PackPanels.h"
#include "interpreter/Interpreter.h"
#include "transforms/Traversal.h"

namespace tenon::cpu {

/// A pass over a right operand that is copied stays in L1.
static constexpr int64_t mostCopiedDepth = 96;
static constexpr int64_t mostPassTaps = 64;
/// Rounding errors grow with the passes that are added in a row. After so many, the sums are set
/// aside.
static constexpr int64_t partPasses = 256;

static bool endsGroup(GenerateOp kernel) {
  auto group = dyn_cast<GroupOp>(kernel->getParentOp());
  return group && yieldedBy(group.getBody())[0] == kernel;
}

Product::Product(GenerateOp kernel, Task &task)
    : body(task), matrices(kernel, /*followsLeft=*/endsGroup(kernel)),
      batch(body.merge(matrices.batch)), batches(product(matrices.batch.extents)),
      row(body.merge(matrices.rows)), rows(product(matrices.rows.extents)), code(task.code),
      target(task.context.target), threads(task.context.threads), kernel(kernel),
      dot(dotOf(kernel)),
      tiles(task.context, rows, matrices.columns, multiplicationOf(dot, target)),
      right(dot, matrices, body, task.context),
      copiesPasses(dot.getLayout() == OperandLayout::Strided &&
                   !isa<GroupOp>(kernel->getParentOp())),
      wordElements(dot.getArithmetic() == Arithmetic::Int8 ? bytesInWord : 1) {
  AxisGroup inner{symbolsIn(dot.getBody().getArguments()), Dims(dot.getExtents())};
  k = inner.indices.pop_back_val();
  depth = floorDiv(inner.extents.pop_back_val(), wordElements);
  tap = body.merge(inner);
  taps = product(inner.extents).offset();
  for (int64_t count = 2; count <= std::min(taps, mostPassTaps); ++count)
    if (taps % count == 0 && body.known().proves(le(depth * count, mostPassDepth)))
      passTaps = count;

  pointers = code.stackArray(code.getPtrTy(), passTaps * target.tileRows);
  if (right.isNarrow()) {
    // An odd number of lines apart, so that the panels fall into different sets of the cache.
    panelStride = (mostPassDepth + 1) * panelWidth;
    widened = body.scratch(blockColumns / panelWidth * panelStride * sizeof(float));
  } else if (dot.getLayout() == OperandLayout::Packed) {
    panelStride = terms() * panelWidth;
  } else if (copiesPasses) {
    panelStride = mostCopiedDepth * panelWidth;
    copies = code.stackArray(code.getFloatTy(), mostCopiedDepth * blockColumns);
  } else {
    panelStride = ceilDiv(depth, panelWidth) * panelWidth * panelWidth;
    copies = body.scratch(ceilDiv(matrices.columns, panelWidth) * panelStride * sizeof(float));
  }
  if (multipliesInt16(dot, target))
    prepareInt16(task);
  else if (isFloat(dtypeOf(dot)) && !isa<GroupOp>(kernel->getParentOp()) &&
           !body.known().proves(le(passes(), partPasses)))
    earlierParts = body.scratch(mostBlockRows() * blockColumns * int64_t{sizeof(float)});
}

void Product::prepareInt16(Task &task) {
  int16.emplace(body, task.context, tiles, depth, taps, min(rows, mostBlockRows()));
  if (copies) {
    rounded =
        body.scratch(ceilDiv(matrices.columns, panelWidth) * int16->panelStride() * sizeof(float));
    return;
  }
  mlir::Operation *panels = storedConstantOf(dot.getRight().getInput());
  rounded = task.capture(int16->weightOf(
      product(shapeOf(panels->getResult(0))).offset(), [panels] { return evaluateOp(panels, {}); },
      panels, 0));
}

void Product::roundRows(Val firstRow, Val endRow) {
  Val runs = code.stackArray(code.getPtrTy(), mostBlockRows());
  body.setSymbol(k, code.word(0));
  code.loop(code.word(0), code.word(taps), 1, [&](Val number) {
    body.setSymbol(tap, number);
    code.loop(firstRow, endRow, 1, [&](Val position) {
      body.setSymbol(row, position);
      code.store(body.pointerTo(dot.getLeft(), depth.constant().value_or(0)),
                 code.at(runs, code.getPtrTy(), position - firstRow));
    });
    int16->roundRows(runs, number, code.word(0), endRow - firstRow);
  });
}

void Product::copyPanels(Val start, Val end, Val firstColumn, Val endColumn) {
  copyToPanels(body, dot.getRight(), {k, depth, start, end},
               {matrices.column, matrices.columns, firstColumn, endColumn}, copies,
               body.index(panelStride));
}

void Product::startBatch(Val number) {
  currentBatch = number;
  body.setSymbol(batch, number);
  if (copies && !copiesPasses)
    whenWide([&] {
      copyPanels(code.word(0), body.index(depth), code.word(0), body.index(matrices.columns));
      if (int16)
        int16->roundPanels(copies, body.index(panelStride),
                           body.index(ceilDiv(matrices.columns, panelWidth)), rounded);
    });
}

void Product::whenWide(function_ref<void()> emit) {
  Val isThin = right.isThin();
  isThin ? code.when(~isThin, emit) : emit();
}

Val Product::panelsOf(Val batchNumber, Val firstColumn) {
  if (copiesPasses)
    return copies;
  auto panelAt = [&](Val number) {
    return code.atFloat(int16 ? rounded : copies,
                        number * body.index(int16 ? int16->panelStride() : panelStride));
  };
  if (copies)
    return panelAt(quotient(firstColumn, panelWidth));
  body.setSymbol(batch, batchNumber);
  Val first = int16 ? panelAt(right.panelNumberAt(firstColumn)) : right.panelAt(firstColumn).values;
  body.setSymbol(batch, currentBatch);
  return first;
}

Dim Product::itemWidth() const {
  int64_t mostPanels = mostBlockRows() / target.tileRows * blockColumns / panelWidth;
  Dim panels = max(ceilDiv(matrices.columns, panelWidth), 1);
  Dim items = ceilDiv(panels, threads * mostPanels) * threads;
  return right.ifThinWeight(ceilDiv(panels, items) * panelWidth, tiles.blockWidth());
}

Dim Product::slices() const {
  return max(ceilDiv(depth, copies ? mostCopiedDepth : mostPassDepth), 1);
}

Product::Pass Product::locatePass(Val number) {
  Val whole = body.index(depth);
  Val length = ceilQuotient(whole, body.index(slices() * panelWidth)) * panelWidth;
  Vals digits = digitsOf(number, {code.word(0), body.index(slices())});
  Val firstTap = digits[0] * passTaps;
  Val start = digits[1] * length;
  return {firstTap, start, atMost(length, whole - start),
          copiesPasses ? code.word(0) : (firstTap * whole + start) * panelWidth};
}

Val Product::preparePass(const Pass &pass, Val firstColumn, Val endColumn) {
  if (copiesPasses)
    whenWide([&] { copyPanels(pass.start, pass.start + pass.depth, firstColumn, endColumn); });
  if (!right.isNarrow())
    return code.atFloat(panelsOf(currentBatch, firstColumn), pass.offset);
  whenWide([&] {
    right.widen(firstColumn, endColumn, pass.start, pass.start + pass.depth, widened,
                body.index(panelStride));
  });
  return widened;
}

void Product::multiply(Val firstRow, Val endRow, Val firstColumn, Val endColumn, Val upcoming,
                       Val sumStride, function_ref<Val(Val)> sumsOf,
                       function_ref<void(Val, Val)> finish) {
  if (int16)
    return multiplyInt16(firstRow, endRow, firstColumn, endColumn, upcoming, sumStride, sumsOf,
                         finish);
  Val isThin = right.isThin();
  Val count = body.index(passes());
  if (isThin)
    count = select(isThin, code.word(1), count);
  Val strips = ceilQuotient(endRow - firstRow, target.tileRows);
  int64_t lineBytes = right.lineBytes();
  code.loop(code.word(0), count, 1, [&](Val number) {
    Pass pass = locatePass(number);
    Val isLast = isEqual(number + 1, count);
    Val next;
    if (upcoming && !copiesPasses)
      next = select(isLast, upcoming,
                    code.at(panelsOf(currentBatch, firstColumn), code.getInt8Ty(),
                            quotient(locatePass(number + 1).offset, panelWidth) * lineBytes));
    Prefetch prefetch = tiles.share(next, lineBytes, body.index(terms() * lineBytes), strips);
    Val panels = preparePass(pass, firstColumn, endColumn);

    code.loop(code.word(0), strips, 1, [&](Val strip) {
      auto [begin, end] = tiles.locateStrip(strip, endRow - firstRow);
      Val top = firstRow + begin;
      Val bottom = firstRow + end;
      emitPointers(top, bottom, pass);
      whenWide([&] {
        tiles.emit({pointers, code.word(passTaps), pass.depth, panels, body.index(panelStride),
                    sumsOf(top), sumStride, (earlierParts ? number % partPasses : number) > 0,
                    bottom - top, endColumn - firstColumn},
                   strip, prefetch);
      });
      if (isThin)
        code.when(isThin,
                  [&] { stream(top, bottom, firstColumn, endColumn, sumsOf(top), sumStride); });
      if (earlierParts)
        code.when((count > partPasses) & (isLast | isEqual((number + 1) % partPasses, 0)), [&] {
          addEarlierParts(begin, end, sumsOf(top), sumStride, number >= partPasses);
        });
      if (finish)
        code.when(isLast, [&] { finish(top, bottom); });
    });
  });
}

void Product::addEarlierParts(Val firstRow, Val endRow, Val sums, Val sumStride, Val hasEarlier) {
  auto *vector = llvm::FixedVectorType::get(code.getFloatTy(), panelWidth);
  code.loop(firstRow, endRow, 1, [&](Val position) {
    code.loop(code.word(0), code.word(blockColumns), panelWidth, [&](Val column) {
      Val own = code.atFloat(sums, (position - firstRow) * sumStride + column);
      Val earlier = code.atFloat(earlierParts, position * blockColumns + column);
      Val total = code.load(vector, own);
      total = select(hasEarlier, total + code.load(vector, earlier), total);
      code.store(total, own);
      code.store(total, earlier);
    });
  });
}

void Product::multiplyInt16(Val firstRow, Val endRow, Val firstColumn, Val endColumn, Val upcoming,
                            Val sumStride, function_ref<Val(Val)> sumsOf,
                            function_ref<void(Val, Val)> finish) {
  auto finishStrip = [&](Val top, Val bottom) {
    if (finish)
      finish(firstRow + top, firstRow + bottom);
  };
  whenWide([&] {
    int16->multiply(
        {code.word(0), endRow - firstRow, endColumn - firstColumn,
         panelsOf(currentBatch, firstColumn), upcoming, sumStride},
        [&](Val top) { return sumsOf(firstRow + top); }, finishStrip);
  });
  // Only attention has thin products here, and they stay f32.
  if (Val isThin = right.isThin())
    code.loop(firstRow, select(isThin, endRow, firstRow), target.tileRows, [&](Val top) {
      Val bottom = atMost(top + target.tileRows, endRow);
      emitPointers(top, bottom, {code.word(0), code.word(0)});
      stream(top, bottom, firstColumn, endColumn, sumsOf(top), sumStride);
    });
}

void Product::stream(Val firstRow, Val endRow, Val firstColumn, Val endColumn, Val sums,
                     Val sumStride) {
  right.stream(
      {pointers, endRow - firstRow, body.index(depth), endColumn - firstColumn, sums, sumStride},
      firstColumn, tiles.blockWidth());
}

void Product::emitEpilogues(Val firstRow, Val endRow, Val firstColumn, Val endColumn, Val sums,
                            Val sumStride) {
  code.loop(firstRow, endRow, 1, [&](Val position) {
    body.setSymbol(row, position);
    body.emitEpilogues(kernel, firstColumn, endColumn,
                       code.atFloat(sums, (position - firstRow) * sumStride));
  });
}

void Product::emitBlock(Val firstRow, Val endRow, Val firstColumn, Val upcoming) {
  Val sums = code.stackArray(code.getFloatTy(), mostBlockRows() * blockColumns);
  Val width = body.index(itemWidth());
  Val stride = atLeast(width, blockColumns);
  // With one pass, every strip can use the same few cache lines.
  auto sumsOf = [&](Val top) {
    return code.atFloat(sums,
                        select(body.index(passes()) > 1, top - firstRow, code.word(0)) * stride);
  };
  Val endColumn = atMost(firstColumn + width, body.index(matrices.columns));
  multiply(firstRow, endRow, firstColumn, endColumn, upcoming, stride, sumsOf,
           [&](Val top, Val bottom) {
             emitEpilogues(top, bottom, firstColumn, endColumn, sumsOf(top), stride);
           });
}

void Product::emitRows(Val firstRow, Val endRow, Val sums, Val sumStride) {
  if (int16)
    whenWide([&] { roundRows(firstRow, endRow); });
  Val columns = body.index(matrices.columns);
  code.loop(code.word(0), columns, tiles.blockWidth(), [&](Val column) {
    auto sumsOf = [&](Val top) {
      return code.atFloat(sums, (top - firstRow) * sumStride + column);
    };
    multiply(firstRow, endRow, column, atMost(column + tiles.blockWidth(), columns), {}, sumStride,
             sumsOf, nullptr);
  });
  emitEpilogues(firstRow, endRow, code.word(0), columns, sums, sumStride);
}

void Product::emitPointers(Val firstRow, Val endRow, const Pass &pass) {
  body.setSymbol(k, pass.start * wordElements);
  code.loop(firstRow, endRow, 1, [&](Val position) {
    body.setSymbol(row, position);
    code.loop(code.word(0), code.word(passTaps), 1, [&](Val offset) {
      body.setSymbol(tap, pass.firstTap + offset);
      code.store(
          body.pointerTo(dot.getLeft(), mostPassDepth),
          code.at(pointers, code.getPtrTy(), offset * target.tileRows + (position - firstRow)));
    });
  });
}

} // namespace tenon::cpu
