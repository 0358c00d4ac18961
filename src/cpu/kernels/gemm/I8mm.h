/// The loops of the microkernels for Arm's I8MM. One instruction multiplies 2 rows by 2 columns
/// over 8 bytes of depth, which is twice the work of a dot product instruction.

#pragma once

#include "cpu/kernels/gemm/MicrokernelEmitter.h"

namespace tenon::cpu {

Vals sumInt8OnI8mm(const TileOperands &tile);

/// Makes each product of 16 bits from four of bytes. The sums equal those of x86.
Vals sumInt16OnI8mm(const TileOperands &tile);

} // namespace tenon::cpu
