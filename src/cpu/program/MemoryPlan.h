#pragma once

#include "core/ir/Ops.h"
#include "transforms/CostModel.h"

#include <vector>

namespace tenon::cpu {

/// Where the temporary results of one block lie. Lifetimes are settled here; sizes are expressions
/// that compiled code evaluates.
struct MemoryPlan {
  /// One chunk of the arena: slots side by side, each of which holds one result at a time.
  struct Chunk {
    /// It is reserved just before this kernel. All the symbols of its sizes are known by then.
    mlir::Operation *firstUser;
    /// In bytes, each a multiple of the alignment.
    Dims slotSizes;
  };
  struct Place {
    size_t chunk;
    size_t slot;
  };

  std::vector<Chunk> chunks;
  DenseMap<mlir::Value, Place> places;
};

Dim sizeInBytes(mlir::Value tensor);

/// Whether `initial`, an operand of `tn.while`, is a tensor that the loop only updates in place. It
/// is then planned like any temporary, and lives as long as the loop's result.
bool staysInPlace(mlir::OpOperand &initial);

/// Plans the results of the kernels of `block`, but for those that `hasDestination`. Without
/// `sharesMemory`, each gets a chunk of its own, which guard pages can then watch.
MemoryPlan planMemory(mlir::Block &block, const Facts &facts, const CostModel &cost,
                      bool sharesMemory, function_ref<bool(mlir::Value)> hasDestination);

} // namespace tenon::cpu
