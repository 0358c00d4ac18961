/// How integer GEMV holds a row of floats: in pieces of 32 or 64 integers, each with a scale.

#pragma once

#include "cpu/kernels/gemm/PanelReader.h"

namespace tenon::cpu {

inline constexpr int64_t shortestPiece = 32;

/// A piece is a run for each digit of its integers, then its scale, and then minus its sum. Against
/// sub-byte codes, the digits are two or three signed bytes. Against bytes, there is one of 16
/// bits.
struct RowPieces {
  RowPieces(const PanelFormat &format, int64_t depth);

  int64_t bytesFor(int64_t values) const { return values / length * pieceBytes(); }
  /// The piece that starts `k` values after the one at `first`.
  Val at(Val first, Val k) const;

  /// Rounds the floats at `run`. Returns whether the integers can stand for them: all are finite,
  /// and the largest does not dwarf most of the others.
  Val write(Val run, Val piece) const;
  /// The 32 bits of `digit` from its value number `offset` on, in each of `lanes`.
  Val wordAt(Val piece, int64_t digit, int64_t offset, unsigned lanes) const;
  /// The floats that `sums` of products with the codes of `reader` stand for, but for its scale.
  Val toFloats(Val piece, Val sums, const PanelReader &reader) const;

  int64_t digits;
  int64_t digitBytes;
  /// The values in a piece.
  int64_t length;

private:
  int64_t scaleOffset() const { return digits * digitBytes * length; }
  int64_t sumOffset() const { return scaleOffset() + bytesInWord; }
  int64_t pieceBytes() const { return sumOffset() + bytesInWord; }

  /// The products of a piece with integers up to this fit a sum of 32 bits.
  double largestInteger = 0x7f7f;
};

} // namespace tenon::cpu
