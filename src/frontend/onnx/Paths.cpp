#include "frontend/onnx/Paths.h"

namespace tenon::onnx {

bool equalOnPath(Dim left, Dim right) {
  Proof proof = prove(eq(left, right));
  if (proof == Proof::Unknown)
    throw Undecided(left, right);
  return proof == Proof::Yes;
}

int64_t valueOnPath(Dim dim, int64_t most) {
  if (std::optional<int64_t> value = dim.constant())
    return *value;
  for (int64_t value : llvm::seq(most))
    if (equalOnPath(dim, value))
      return value;
  require(eq(dim, most), "a list has {} entries, and can have at most {}", dim, Dim(most));
  return most;
}

Tensor listOnPath(Tensor list, int64_t most) {
  return list ? reshape(list, Dim(valueOnPath(list.count(), most))) : list;
}

Tensor listOf(Tensor list, Dim count, StringRef what) {
  require(eq(list.count(), count), "it has {} {}, and needs {}", list.count(), what, count);
  return reshape(list, count);
}

} // namespace tenon::onnx
