#include "cpu/kernels/convolution/WinogradTiles.h"

namespace tenon::cpu {

WinogradTiles::WinogradTiles(GenerateOp kernel, BodyEmitter &body)
    : side(dotOf(kernel).getAlgorithm() == Algorithm::Winograd2 ? 2 : 4),
      planes(product(dotOf(kernel).getExtents().drop_back(3)).offset()),
      channels(dotOf(kernel).getExtents().back().offset()), body(body), dot(dotOf(kernel)),
      indices(symbolsIn(kernel.getBody().getArguments())), shape(shapeOf(kernel)),
      inner(symbolsIn(dot.getBody().getArguments())),
      dilations(winogradDilationsOf(dot).value_or(Sizes())), grid(ArrayRef(shape).drop_back(3)) {
  for (int axis : {0, 1})
    llvm::append_values(grid, Dim(dilations[axis]),
                        ceilDiv(extentOf(axis), side * dilations[axis]));
}

void WinogradTiles::forEach(Range<Val> range, function_ref<void(Val, const Tile &)> visit) {
  Code &code = range.begin.code();
  code.loop(range.begin, range.end, 1, [&](Val number) {
    Vals digits = digitsOf(number, body.emitAll(grid));
    for (auto [index, digit] : llvm::zip(indices, ArrayRef(digits).drop_back(4)))
      body.setSymbol(index, digit);
    auto spanOf = [&](int axis) {
      Val phase = digits.end()[2 * axis - 4];
      return Span{phase, digits.end()[2 * axis - 3] * side,
                  ceilQuotient(body.index(extentOf(axis)) - phase, dilations[axis])};
    };
    Tile tile{spanOf(0), spanOf(1)};
    code.when((tile[0].begin < tile[0].length) & (tile[1].begin < tile[1].length),
              [&] { visit(number, tile); });
  });
}

void WinogradTiles::moveTo(const Tile &tile, int axis, Val position) {
  body.setSymbol(indices.end()[axis - 3], position * dilations[axis] + tile[axis].phase);
}

Val WinogradTiles::reach(const Tile &tile, int axis, Val offset) {
  Val position = tile[axis].begin + offset;
  Val window = atMost(position, tile[axis].length - 1);
  moveTo(tile, axis, window);
  body.setSymbol(inner.end()[axis - 3], position - window);
  return position - window < 3;
}

void WinogradTiles::locatePatch(const Tile &tile, Val plane, Val pointers) {
  Code &code = plane.code();
  for (auto [tap, digit] :
       llvm::zip(inner, digitsOf(plane, body.emitAll(dot.getExtents().drop_back(3)))))
    body.setSymbol(tap, digit);
  body.setSymbol(inner.back(), code.word(0));
  code.loop(code.word(0), code.word(side + 2), 1, [&](Val y) {
    Val hasRow = reach(tile, 0, y);
    for (int64_t x : llvm::seq(side + 2)) {
      Val isUsed = hasRow & reach(tile, 1, code.word(x));
      code.store(select(isUsed, body.pointerTo(dot.getLeft(), channels), body.filled(channels, 0)),
                 code.at(pointers, code.getPtrTy(), y * (side + 2) + x));
    }
  });
}

Vals WinogradTiles::witnessesOf(const Tile &tile) const {
  // The centres of the first window and of the last. Each reaches into the window beside it.
  auto along = [&](const Span &span) -> Vals {
    Val first = span.begin.like(1);
    return side == 2 ? Vals{first} : Vals{first, atMost(span.length - span.begin, side)};
  };
  Vals witnesses;
  for (Val y : along(tile[0]))
    for (Val x : along(tile[1]))
      witnesses.push_back(y * (side + 2) + x);
  return witnesses;
}

void WinogradTiles::forEachResult(const Tile &tile, function_ref<void(Val)> visit) {
  auto along = [&](int axis, function_ref<void(Val)> step) {
    const Span &span = tile[axis];
    span.begin.code().loop(span.begin.like(0), atMost(span.length - span.begin, side), 1,
                           [&](Val offset) {
                             moveTo(tile, axis, span.begin + offset);
                             step(offset);
                           });
  };
  along(0, [&](Val y) { along(1, [&](Val x) { visit(y * side + x); }); });
}

} // namespace tenon::cpu
