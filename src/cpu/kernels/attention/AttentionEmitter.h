#pragma once

#include "cpu/kernels/BodyEmitter.h"
#include "cpu/partition/Attention.h"
#include "fusion/Attention.h"

namespace tenon::cpu {

AttentionShape shapeOf(const Attention &attention);

/// One of the two products of attention. Its rows are the queries.
struct AttentionProduct {
  AttentionProduct(GenerateOp kernel, Task &task, bool isLast);

  GenerateOp kernel;
  DotOp dot;
  BodyEmitter body;
  Matrices matrices;
  // Indices.
  Dim batch, row, k;
};

/// What the tasks of flash attention share: its operands, the steps of an online softmax, and the
/// way from a row's sums to its result.
class AttentionEmitter {
public:
  AttentionEmitter(const Attention &attention, EmitContext &context, StringRef name);

  void startBatch(Val number);
  Val currentBatch() const { return batch; }
  /// Stores the result of `row`. `sums` has its values, weighted by powers that add up to `total`.
  void finishRow(Val row, Val sums, Val total);

  /// Where a running maximum starts. It is finite, so that a row of minus infinity has powers of 0.
  Val lowestScores(unsigned lanes) {
    return code.zeros(lanes).like(-std::numeric_limits<float>::max());
  }
  /// `exp(scores - largest)`, over a power of two that is at least the number of keys. So the
  /// powers of a row add up to at most 1, and no sum of values overflows.
  Val powersOf(Val scores, Val largest) const;
  /// What turns sums for the largest score `earlier` into sums for `largest`.
  static Val correctionOf(Val earlier, Val largest);

  Task task;
  Code &code;
  const Attention &attention;
  AttentionShape shape;
  AttentionProduct scores, output;

private:
  Val emitClearingTest(mlir::Value test, Val row);

  Val batch;
  Val powerScale;
};

/// For any number of queries. The lanes run along them.
Launch emitFlashAttention(const Attention &attention, EmitContext &context);

/// The most queries for which `emitFlashDecoding` is faster. Its lanes run along the keys.
inline constexpr int64_t mostDecodingRows = 12;
bool suitsFlashDecoding(const Attention &attention, const Facts &facts);
Launches emitFlashDecoding(const Attention &attention, EmitContext &context);

} // namespace tenon::cpu
