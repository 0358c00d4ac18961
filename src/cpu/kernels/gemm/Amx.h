/// The microkernels for AMX. One instruction multiplies up to 16 rows by a panel, over up to 16
/// words of depth. A panel's lines are already the layout that it wants.
///
/// Both take the strip's own share of the prefetch: `prefetch.step` bytes of each panel for each
/// step of depth, from `prefetch.panels` on.

#pragma once

#include "cpu/kernels/gemm/Macrokernel.h"

namespace tenon::cpu {

inline constexpr int64_t amxRows = 16;

void multiplyInt8OnAmx(EmitContext &context, const Strip &strip, const Prefetch &prefetch);

/// Makes each product of 16 bits from four of bytes. The sums equal those of VNNI.
void multiplyInt16OnAmx(EmitContext &context, const Strip &strip, const Prefetch &prefetch);

} // namespace tenon::cpu
