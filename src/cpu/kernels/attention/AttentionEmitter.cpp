#include "cpu/kernels/attention/AttentionEmitter.h"

#include "cpu/codegen/Approximations.h"
#include "cpu/kernels/Kernels.h"

namespace tenon::cpu {

AttentionShape shapeOf(const Attention &attention) {
  Matrices scores(attention.scores);
  return {product(scores.batch.extents), product(scores.rows.extents), scores.columns,
          dotOf(attention.scores).getExtents().back(), Matrices(attention.output).columns};
}

AttentionProduct::AttentionProduct(GenerateOp kernel, Task &task, bool isLast)
    : kernel(kernel), dot(dotOf(kernel)), body(task), matrices(kernel, /*followsLeft=*/isLast),
      batch(body.merge(matrices.batch)), row(body.merge(matrices.rows)),
      k(symbolOf(dot.getBody().getArguments().back())) {}

AttentionEmitter::AttentionEmitter(const Attention &attention, EmitContext &context, StringRef name)
    : task(context, name), code(task.code), attention(attention), shape(shapeOf(attention)),
      scores(attention.scores, task, false), output(attention.output, task, true) {
  // Scores far below the largest, such as masked ones, would give subnormal powers.
  task.flushSubnormals();
  constexpr int32_t exponentBits = 0x7f800000;
  Val keys = code.val(code.CreateSIToFP(scores.body.index(2 * shape.keys + 1), code.getFloatTy()));
  powerScale =
      keys.like(1) / (keys.bitcast(code.getInt32Ty()) & exponentBits).bitcast(code.getFloatTy());
}

void AttentionEmitter::startBatch(Val number) {
  batch = number;
  scores.body.setSymbol(scores.batch, number);
  output.body.setSymbol(output.batch, number);
}

Val AttentionEmitter::powersOf(Val scores, Val largest) const {
  return approximateExpOfNegative(scores - largest, powerScale);
}

Val AttentionEmitter::correctionOf(Val earlier, Val largest) {
  return approximateExpOfNegative(earlier - largest, earlier.code().zeros(1).like(1));
}

Val AttentionEmitter::emitClearingTest(mlir::Value test, Val row) {
  auto kernel = cast<GenerateOp>(kernelOf(test.getDefiningOp()));
  BodyEmitter body(task);
  body.setSymbol(body.merge(Matrices(kernel).rows), batch * body.index(shape.rows) + row);
  for (mlir::Operation *op : sliceOf(kernel, test))
    body.emitOp(op);
  return body.valueOf(test);
}

void AttentionEmitter::finishRow(Val row, Val sums, Val total) {
  BodyEmitter &body = output.body;
  Val isCleared = isEqual(body.index(shape.keys), 0);
  if (attention.clearsNaNs)
    isCleared = isCleared | ~(total > 0);
  if (attention.clearsEmptyRows)
    isCleared = isCleared | isEqual(total, 0);
  // Nothing may be read for an empty result.
  code.when(body.index(shape.width) > 0, [&] {
    for (mlir::Value test : attention.clearingTests)
      isCleared = code.choose(
          isCleared, [&] { return Vals{isCleared}; },
          [&] { return Vals{emitClearingTest(test, row)}; })[0];
    Val factor = select(isCleared, total.like(0), total.like(1) / total);
    // Zero times the sums keeps the NaNs of the values, but those of cleared weights must go.
    Val keptBits = code.val(code.CreateSExt(~(isCleared & isNaN(total)), code.getInt32Ty()));
    body.setSymbol(output.row, row);
    body.vectorLoop(output.matrices.column, code.word(0), body.index(shape.width), shape.width,
                    standardLanes, {}, [&](Val start, ArrayRef<Val>) {
                      Val sum =
                          code.load(code.zeros(standardLanes).type(), code.atFloat(sums, start));
                      Val bits = (sum * factor).bitcast(code.getInt32Ty()) & keptBits;
                      body.emitEpilogue(output.kernel, bits.bitcast(code.getFloatTy()));
                      return Vals();
                    });
  });
}

Launches emitAttention(Kernel kernel, EmitContext &context) {
  std::optional<Attention> attention =
      matchAttention(llvm::to_vector(cast<GroupOp>(kernel).getOps<GenerateOp>()));
  if (!attention)
    return {emitGroup(kernel, context)};
  Dim rows = shapeOf(*attention).rows;
  if (context.facts.proves(gt(rows, mostDecodingRows)) ||
      !suitsFlashDecoding(*attention, context.facts))
    return {emitFlashAttention(*attention, context)};
  Launches launches = emitFlashDecoding(*attention, context);
  if (context.facts.proves(le(rows, mostDecodingRows)))
    return launches;
  // The number of queries chooses when the model runs.
  for (Launch &launch : launches)
    launch = launch.onlyIf(mostDecodingRows - rows);
  launches.push_back(emitFlashAttention(*attention, context).onlyIf(rows - mostDecodingRows - 1));
  return launches;
}

} // namespace tenon::cpu
