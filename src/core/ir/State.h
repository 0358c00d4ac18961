/// The attributes that make a function's arguments and results state, which a session keeps.

#pragma once

#include "core/ir/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {

/// On a result: the position of the argument whose new value it is.
inline constexpr llvm::StringLiteral writesAttribute = "tn.writes";
/// On an argument: it is a module's buffer, whose first value has this position in the weights.
inline constexpr llvm::StringLiteral initialAttribute = "tn.initial";
/// On such an argument: it is the state of the random numbers of this source, `onnx` or `torch`.
inline constexpr llvm::StringLiteral randomAttribute = "tn.random";
/// On an argument: it is carried state. On a result: the name of the state whose new value it is,
/// which may be an argument of another entry point only.
inline constexpr llvm::StringLiteral carriedAttribute = "tn.carried";
/// On an argument: it is a `Buffer`, with these members. The last two may be absent.
inline constexpr llvm::StringLiteral appendAxisAttribute = "tn.append_axis";
inline constexpr llvm::StringLiteral lengthAttribute = "tn.length";
inline constexpr llvm::StringLiteral keptAttribute = "tn.kept";
inline constexpr llvm::StringLiteral overwritesAttribute = "tn.overwrites";

/// The memory of carried state that a call appends to. The argument of the same name remains, for
/// its shape alone.
struct Buffer {
  mlir::BlockArgument argument;
  int64_t axis;
  /// With the new positions. The runtime sees to it that the capacity is no less.
  Dim length;
  /// Of a sliding window: how many of the last positions stay after the call.
  std::optional<Dim> kept;
  /// Whether the last update may write over old positions too.
  bool overwrites = false;

  Dim capacity() const { return shapeOf(argument)[axis]; }
};

std::optional<Buffer> bufferOf(mlir::BlockArgument argument);
bool isCarried(mlir::BlockArgument argument);
bool isState(mlir::BlockArgument argument);
std::optional<int64_t> writtenBy(mlir::func::FuncOp function, size_t result);

} // namespace tenon
