#pragma once

#include "cpu/kernels/Task.h"

namespace tenon::cpu {

/// The columns of a block of sums, and so the distance between its rows.
inline constexpr int64_t blockColumns = 64;

/// The innermost loops of every contraction: adds products to a tile of sums that stays in
/// registers. Each shape of tile is one function, which all the kernels of a program share.
struct TileCall {
  /// For each tap, `Target::tileRows` pointers to runs of `depth` floats.
  Val rows;
  Val taps;
  Val depth;
  /// The first panel's floats for the first tap; the other taps follow.
  Val panels;
  /// In floats.
  Val panelStride;
  Val sums;
  /// Whether `sums` holds earlier products.
  Val continues;
  /// Memory that will be needed soon. It advances by `prefetchStep` bytes with each step of depth.
  Val prefetch;
  Val prefetchStep;
};

llvm::Function *tileFunction(Workshop &workshop, int64_t rows, int64_t panels);
void callTile(Val function, const TileCall &call);

} // namespace tenon::cpu
