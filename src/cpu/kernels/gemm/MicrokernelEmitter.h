#pragma once

#include "cpu/kernels/Task.h"
#include "cpu/kernels/gemm/Microkernel.h"

namespace tenon::cpu {

inline constexpr int64_t panelRowBytes = panelWidth * bytesInWord;

inline constexpr int64_t mostBlockTaps = 64;

/// Up to MR rows of a block. Operands are counted in words.
struct Strip {
  /// For each tap, MR pointers to runs of `depth` words. With 16 bits, each tap is one of
  /// `Int16Blocks`, and there are pointers for the first only.
  Val rows;
  Val taps;
  Val depth;
  /// The first panel's words for the first tap; the other taps follow.
  Val panels;
  Val panelStride;
  Val sums;
  Val sumStride;
  /// Whether `sums` holds earlier products.
  Val continues;
  Val height;
  Val width;
};

/// One function of a microkernel. Edges get their own, with fewer rows or panels.
struct TileShape {
  int64_t rows;
  int64_t panels;
  /// How many panels it prefetches from at once.
  int64_t fetchedPanels;
  /// The steps of depth in a turn of its loop. Each turn prefetches once.
  int64_t turnSteps = 1;
};

/// What `Microkernel::sumTile` reads. With 16 bits, it is one block and one tap.
struct TileOperands {
  int64_t rows;
  Val taps;
  Val depth;
  /// Gives the run of each row for a tap.
  function_ref<Vals(Val tap)> runsOf;
  Val panel;
  /// To be called once for each line of the panel, with its number.
  function_ref<void(Val line)> prefetch;
};

/// Copies a strip of u8 for all its tiles. Each word becomes two: its even bytes as 16 bits, and
/// then its odd ones. Returns the new `rows`.
Val widenStrip(EmitContext &context, const Strip &strip);

/// The parameters are the members of `Strip` up to `continues`. Then come the address to prefetch
/// from, and the bytes that it moves by for each step of depth and for each panel.
llvm::FunctionType *microkernelType(llvm::LLVMContext &context);

/// Emits it the first time. All the kernels of a program share it.
llvm::Function *microkernelFunction(EmitContext &context, const Microkernel &microkernel,
                                    const TileShape &shape);

} // namespace tenon::cpu
