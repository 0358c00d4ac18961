#include "cpu/kernels/attention/TileScores.h"

#include "cpu/codegen/Conversions.h"
#include "cpu/codegen/Transposes.h"
#include "cpu/kernels/attention/ScoreBounds.h"

namespace tenon::cpu {
namespace {

/// What a value of the epilogue depends on.
enum Dependence : uint8_t { OnProduct = 1, OnRow = 2, OnKey = 4 };

/// The dependences of each op of `kernel`.
DenseMap<mlir::Operation *, unsigned> findDependences(GenerateOp kernel, ArrayRef<Dim> rows) {
  mlir::Block &block = kernel.getBody().front();
  DenseMap<mlir::Operation *, unsigned> dependences;
  auto dependenceOf = [&](mlir::Value x) -> unsigned {
    if (!llvm::is_contained(block.getArguments(), x))
      return dependences.lookup(x.getDefiningOp());
    return x == block.getArguments().back()        ? OnKey
           : llvm::is_contained(rows, symbolOf(x)) ? OnRow
                                                   : 0;
  };
  for (mlir::Operation &op : block) {
    unsigned own = isa<DotOp>(op) ? OnProduct | OnKey : 0;
    for (mlir::Value input : inputsOf(&op))
      own |= dependenceOf(input);
    dependences[&op] = own;
  }
  return dependences;
}

} // namespace

bool mayMask(const AttentionProduct &scores) {
  GenerateOp kernel = scores.kernel;
  auto dependences = findDependences(kernel, scores.matrices.rows.indices);
  auto isOnProduct = [&](mlir::Value x) {
    return dependences.lookup(x.getDefiningOp()) & OnProduct;
  };
  bool hasKeyTerms = false;
  for (mlir::Operation &op : kernel.getBody().front().without_terminator()) {
    unsigned own = dependences[&op];
    if ((own & (OnRow | OnKey)) && mayFail(&op))
      return false;
    // Two operands that move with the product may pull in opposite ways.
    if ((own & OnProduct) && !isa<DotOp>(op) &&
        !(isMonotonicIn(&op, isOnProduct) && isFloat(dtypeOf(op.getResult(0))) &&
          llvm::count_if(op.getOperands(), isOnProduct) == 1))
      return false;
    hasKeyTerms = hasKeyTerms || (own & (OnKey | OnProduct)) == OnKey;
  }
  return hasKeyTerms;
}

TileScores::TileScores(AttentionEmitter &emitter, int64_t tilePanels)
    : scores(emitter.scores), code(emitter.code), keyCount(emitter.shape.keys), lanes(emitter.task),
      batch(lanes.merge(scores.matrices.batch)), row(lanes.merge(scores.matrices.rows)) {
  sortOps();
  for (Staged &each : staged)
    each.buffer = lanes.scratch(tilePanels * mostBlockKeys * panelWidth * bytesOf(each.dtype));
}

/// Whether `op` loads along both axes, and along the keys is the faster way for some load of that.
bool TileScores::prefersKeys(mlir::Operation *op) const {
  auto runsAlongKeys = [&](LoadOp load) {
    Dim address = load.getAddress();
    auto mentions = [&](Dim index) { return address.mentions(index); };
    return mlir::WalkResult(mlir::failure(mentions(scores.matrices.column) &&
                                          llvm::any_of(scores.matrices.rows.indices, mentions) &&
                                          isDense(address, scores.matrices.column, lanes.known())));
  };
  return op->walk([](LoadOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted() &&
         llvm::any_of(sliceOf(scores.kernel, op->getResult(0)), [&](mlir::Operation *part) {
           return part->walk(runsAlongKeys).wasInterrupted();
         });
}

void TileScores::sortOps() {
  mlir::Block &block = scores.kernel.getBody().front();
  auto dependences = findDependences(scores.kernel, scores.matrices.rows.indices);
  auto isOnProduct = [&](mlir::Value x) {
    return dependences.lookup(x.getDefiningOp()) & OnProduct;
  };
  auto isStaged = [&](mlir::Value x) {
    mlir::Operation *op = x.getDefiningOp();
    return op->getNumResults() == 1 && !isOnProduct(x) && prefersKeys(op);
  };
  auto addAll = [](auto &to, ArrayRef<mlir::Operation *> ops) {
    to.insert(ops.begin(), ops.end());
  };

  // Each check runs where its operands are computed, and in the lanes if that is nowhere.
  DenseSet<mlir::Operation *> inLanes, inStaging;
  SmallVector<mlir::Value> results(yieldedBy(scores.kernel.getBody())), stagedValues;
  auto collect = [&](mlir::Value x) {
    if (isStaged(x) && !llvm::is_contained(stagedValues, x))
      stagedValues.push_back(x);
    return llvm::is_contained(stagedValues, x);
  };
  addAll(inLanes, sliceOf(scores.kernel, results, collect));
  addAll(inStaging, sliceOf(scores.kernel, stagedValues));
  for (RequireOp check : block.getOps<RequireOp>()) {
    auto isStagedToo = [&](mlir::Value x) { return inStaging.contains(x.getDefiningOp()); };
    auto isOwn = [&](mlir::Value x) { return inLanes.contains(x.getDefiningOp()); };
    if (llvm::any_of(check->getOperands(), isStagedToo) && !(dependences[check] & OnProduct) &&
        llvm::none_of(check->getOperands(), isOwn)) {
      addAll(inStaging, sliceOf(scores.kernel, inputsOf(check)));
      inStaging.insert(check);
    } else {
      addAll(inLanes, sliceOf(scores.kernel, inputsOf(check)));
      inLanes.insert(check);
    }
  }

  for (mlir::Operation &op : block.without_terminator()) {
    unsigned own = dependences[&op];
    if (inStaging.contains(&op))
      stagingOps.push_back(&op);
    if (isa<DotOp>(op))
      continue;
    if (inLanes.contains(&op))
      (own & OnKey ? keyOps : panelOps).push_back(&op);
    hasPositionTests = hasPositionTests || (isa<FromDimsOp>(op) && (own & OnKey));
  }
  for (mlir::Value value : stagedValues) {
    DType dtype = dtypeOf(value);
    staged.push_back({value, dtype == DType::Bool ? DType::I32
                             : isHalf(dtype)      ? DType::F32
                                                  : dtype});
  }
}

void TileScores::startItem(Val batchNumber, Range<Val> rows) {
  lanes.setSymbol(batch, batchNumber);
  itemRows = rows;
}

Val TileScores::placeOf(const Staged &each, Val query, Val key) {
  return code.at(each.buffer, storageType(code, each.dtype),
                 (query - tileQueries.begin) * mostBlockKeys + key * panelWidth);
}

void TileScores::startTile(Range<Val> tile, Range<Val> keys) {
  tileQueries = tile;
  blockKeys = keys;
  if (!stagingOps.empty())
    code.loop(tile.begin, tile.end, panelWidth, [&](Val query) { stagePanel(query); });
}

void TileScores::stagePanel(Val query) {
  BodyEmitter &body = scores.body;
  auto emitRow = [&](Val lane) {
    body.setSymbol(scores.row, atMost(itemRows.begin + query + lane, itemRows.end - 1));
    for (mlir::Operation *op : stagingOps)
      body.emitOp(op);
  };
  auto stage = [&](Val key, ArrayRef<Val>) {
    for (const Staged &each : staged) {
      auto *type = llvm::FixedVectorType::get(storageType(code, each.dtype), panelWidth);
      Vals lines = collectRows(code.word(0), code.word(panelWidth), type, [&](Val lane) {
        emitRow(lane);
        return emitConvert(body.valueOf(each.value), dtypeOf(each.value), each.dtype);
      });
      for (auto [offset, line] : llvm::enumerate(transposeSquare(lines)))
        code.store(line, placeOf(each, query, key - blockKeys.begin + offset));
    }
    return Vals();
  };
  body.vectorLoop(scores.matrices.column, blockKeys.begin, blockKeys.end, keyCount, panelWidth, {},
                  stage);
}

void TileScores::prefetchNextPanel(Val query, Val key) {
  BodyEmitter &body = scores.body;
  body.setSymbol(scores.row, itemRows.begin + query + panelWidth);
  body.setSymbol(scores.matrices.column, blockKeys.begin + key);
  for (mlir::Operation *op : keyOps)
    if (auto load = dyn_cast<LoadOp>(op);
        load && llvm::all_of(tokensIn(op->getOperands()), llvm::IsaPred<mlir::BlockArgument>) &&
        body.resolve(load.getAddress()).mentions(scores.row))
      code.prefetch(body.pointerTo(load.getInput(), load.getAddress()));
}

void TileScores::inPanel(Val query, function_ref<void(Scorer)> body) {
  lanes.inTurn(row, itemRows.begin + query, itemRows.end, panelWidth, [&] {
    for (mlir::Operation *op : panelOps)
      lanes.emitOp(op);
    body([&](Val key, Val products) {
      lanes.setSymbol(scores.matrices.column, blockKeys.begin + key);
      lanes.setValue(scores.dot, products);
      for (const Staged &each : staged) {
        Val line = code.load(llvm::FixedVectorType::get(storageType(code, each.dtype), panelWidth),
                             placeOf(each, query, key));
        DType dtype = dtypeOf(each.value);
        lanes.setValue(each.value, dtype == DType::Bool ? ~isEqual(line, 0) : line);
      }
      for (mlir::Operation *op : keyOps)
        lanes.emitOp(op);
      prefetchNextPanel(query, key);
      return lanes.valueOf(yieldedBy(scores.kernel.getBody())[0]).spread(panelWidth);
    });
  });
}

} // namespace tenon::cpu
