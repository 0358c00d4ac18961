#pragma once

#include "cpu/kernels/attention/AttentionEmitter.h"

namespace tenon::cpu {

/// Whether the epilogue of `scores` may mask keys, is monotonic in the product, and has no check
/// that would be missed. The scores for the least and the greatest product are then bounds on all
/// others.
bool mayMask(const AttentionProduct &scores);

/// The epilogue of attention's scores, with the lanes along a panel of queries and one key at a
/// time. Queries and keys count from the start of their item and their block.
class TileScores {
public:
  /// A tile has at most `tilePanels` panels of queries.
  TileScores(AttentionEmitter &emitter, int64_t tilePanels);

  void startItem(Val batch, Range<Val> rows);
  /// `tile` is some of the item's queries.
  void startTile(Range<Val> tile, Range<Val> keys);

  /// Gives the scores of a key, from its products with the queries.
  using Scorer = function_ref<Val(Val key, Val products)>;
  /// Runs `body` for the panel of the tile that starts at `query`.
  void inPanel(Val query, function_ref<void(Scorer)> body);

  /// Whether it has a mask that is a function of the positions, as a causal one is.
  bool masksByPosition() const { return hasPositionTests; }

private:
  /// A value that is loaded along both axes, such as a stored mask. It is computed with
  /// the lanes along the keys, and transposed into a buffer.
  struct Staged {
    mlir::Value value;
    DType dtype;
    Val buffer;
  };

  bool prefersKeys(mlir::Operation *op) const;
  void sortOps();
  void stagePanel(Val query);
  /// For a bias that is read where it lies.
  void prefetchNextPanel(Val query, Val key);
  Val placeOf(const Staged &staged, Val query, Val key);

  AttentionProduct &scores;
  Code &code;
  Dim keyCount;
  BodyEmitter lanes;
  Dim batch, row;
  SmallVector<Staged> staged;
  /// What `stagePanel` emits, what runs once for a panel, and what runs for each key.
  SmallVector<mlir::Operation *> stagingOps, panelOps, keyOps;
  bool hasPositionTests = false;

  Range<Val> itemRows, tileQueries, blockKeys;
};

} // namespace tenon::cpu
