#pragma once

#include "core/ir/Ops.h"
#include "cpu/target/Target.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon::cpu {

/// What a kernel does, for profiles.
struct Work {
  StringRef family;
  /// The user's nodes that went into it. That of its contraction comes first.
  SmallVector<std::string> nodes;
  Dims shape;
  /// The multiplications and additions of its contractions, as the direct algorithm does them.
  Dim flops;
  /// What it reads and writes, each element counted once.
  Dim bytes;
  /// The factors of its contractions, if it has any: `f32`, `i16` or `i8`.
  StringRef arithmetic;
  /// The nodes whose f32 factors it rounds.
  SmallVector<std::string> rounded;
};

/// In the order of the numbers that the entry gives its kernels.
std::vector<Work> listWork(mlir::func::FuncOp function, const Target &target);

} // namespace tenon::cpu
