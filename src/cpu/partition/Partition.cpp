#include "cpu/partition/Partition.h"

namespace tenon::cpu {

Split Split::ofReduction(Dim extent, int64_t longest, int64_t unit) {
  Dim parts = max(ceilDiv(extent, longest), 1);
  return {extent, ceilDiv(extent, parts * unit) * unit, parts};
}

Dims Partition::counts() const {
  return llvm::map_to_vector<4>(axes, [](const Split &axis) { return axis.parts; });
}

} // namespace tenon::cpu
