#include "exporters/whole/Forms.h"

#include "core/builder/Builder.h"

namespace tenon::exporters {

Pooling poolOf(GenerateOp op, const Facts &facts) {
  auto fold = yieldedBy(op.getBody()).front().getDefiningOp<FoldOp>();
  std::optional<Pooling> pool = fold ? matchPool(op, fold, facts) : std::nullopt;
  if (!pool)
    fail<InternalError>("{0}: a scalar body is left that is no pool", describe(op.getLoc()));
  return *pool;
}

Tensor build(const BlockWrite &write) {
  Tensor block = tensorOf(write.block);
  return update(tensorOf(write.target), block.shape(), llvm::to_vector(llvm::seq(block.rank())),
                [&](Tensor, Index index) {
                  Dims place;
                  for (auto [start, offset] : llvm::zip_equal(write.starts, index))
                    place.push_back(start + offset);
                  return Write{place, block.at(index)};
                });
}

Tensor build(const RowWrite &write) {
  Tensor updates = tensorOf(write.updates);
  return update(tensorOf(write.target), updates.shape(), write.isUnique ? Axes{0, 1} : Axes{1},
                [&](Tensor current, Index index) {
                  Dims place = {bind(tensorOf(write.rows).at(index[0])), index[1]};
                  Tensor value = updates.at(index);
                  return Write{place, write.combine
                                          ? map(*write.combine, {current.at(place), value})
                                          : value};
                });
}

std::variant<BlockWrite, RowWrite> writeOf(UpdateOp op) {
  mlir::Block &body = op.getBody().front();
  auto write = cast<WriteOp>(body.back());
  auto sourceOf = [](mlir::Value loaded) { return loaded.getDefiningOp<LoadOp>().getInput(); };
  if (auto binds = body.getOps<BindOp>(); !binds.empty()) {
    auto step = write.getValue().getDefiningOp<MapOp>();
    return RowWrite{op.getTarget(), sourceOf((*binds.begin()).getInput()),
                    sourceOf(step ? step.getInputs().back() : write.getValue()),
                    step ? std::optional(step.getFunction()) : std::nullopt,
                    op.getIndependent().size() == 2};
  }
  Substitution origin;
  for (Dim symbol : symbolsIn(body.getArguments()))
    origin[symbol] = 0;
  Dims starts =
      llvm::map_to_vector<4>(write.getIndex(), [&](Dim dim) { return substitute(dim, origin); });
  return BlockWrite{op.getTarget(), starts, sourceOf(write.getValue())};
}

} // namespace tenon::exporters
