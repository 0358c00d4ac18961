#pragma once

#include "cpu/kernels/BodyEmitter.h"

namespace tenon::cpu {

/// Cuts the last two spatial axes of a convolution's result into square tiles. With a dilation, a
/// tile has the positions of one phase, which lie that far apart. The window of a volume is several
/// planes of 3 x 3, and a tile has a patch of inputs for each.
class WinogradTiles {
public:
  WinogradTiles(GenerateOp kernel, BodyEmitter &body);

  /// A tile along one of the two axes. It counts the positions of its phase alone.
  struct Span {
    Val phase, begin;
    /// The positions that the phase has.
    Val length;
  };
  using Tile = std::array<Span, 2>;

  Dim count() const { return product(grid); }
  /// Visits the tiles of `range` that are not empty, with the indices of the other axes set.
  void forEach(Range<Val> range, function_ref<void(Val number, const Tile &)> visit);
  /// Stores a pointer to each input of the patch.
  void locatePatch(const Tile &tile, Val plane, Val pointers);
  /// Places in a patch, of which each wanted result has one in its window.
  Vals witnessesOf(const Tile &tile) const;
  /// Visits the results that lie inside, with their indices set and their places in the tile.
  void forEachResult(const Tile &tile, function_ref<void(Val place)> visit);

  const int64_t side;
  const int64_t planes;
  const int64_t channels;

private:
  Dim extentOf(int axis) const { return shape.end()[axis - 3]; }
  void moveTo(const Tile &tile, int axis, Val position);
  /// Picks a window and a tap that reach an input of the patch, and returns whether there are any.
  Val reach(const Tile &tile, int axis, Val offset);

  BodyEmitter &body;
  DotOp dot;
  Dims indices, shape;
  /// The taps and the channel.
  Dims inner;
  Sizes dilations;
  /// The other axes, and then the phases and the tiles along each of the two.
  Dims grid;
};

} // namespace tenon::cpu
