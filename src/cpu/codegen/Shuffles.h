/// Loads of elements that do not lie side by side. None is a gather instruction, which is several
/// times slower on Zen, and on Intel's cores with the microcode against Downfall.

#pragma once

#include "cpu/codegen/Code.h"
#include "support/Array.h"

namespace tenon::cpu {

/// Where the loads of `lanes` elements start that cover all the `offsets`.
Sizes windowsOver(ArrayRef<int64_t> offsets, int64_t lanes);

/// A vector with the elements at `offsets` from `pointer` in its first lanes, and 0 in any others.
/// It reads nothing outside the least and the greatest offset.
Val loadShuffled(llvm::FixedVectorType *type, Val pointer, ArrayRef<int64_t> offsets);

/// Elements that lie `stride` apart, one load at a time.
Val loadStrided(llvm::FixedVectorType *type, Val pointer, Val stride);

/// The elements at a vector of `pointers`, and 0 in the lanes that `mask` leaves out. It may be
/// null.
Val loadScattered(llvm::FixedVectorType *type, Val pointers, Val mask);

} // namespace tenon::cpu
