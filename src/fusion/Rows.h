/// When kernels may share a `tn.group`. Whether that is faster is for the cost model to say.

#pragma once

#include "core/ir/Ops.h"

namespace tenon {

/// Whether `kernel` can be computed a few rows at a time: it is a GEMM of two activations, or all
/// its loops reduce a row.
bool isRowwise(GenerateOp kernel);

/// Whether each row of the result of `kernel` lies right after the one before.
bool writesRowsInOrder(GenerateOp kernel);

/// Whether each row of the kernel of `load` reads with it only the same row of `source`. `isLast`
/// says that the kernel ends its group, and so may write its rows in any order.
bool readsOwnRow(LoadOp load, GenerateOp source, bool isLast);

/// The rows in each batch of the GEMM `kernel`. All the GEMMs of a group must agree on that.
Dim rowsInBatchOf(GenerateOp kernel);

} // namespace tenon
