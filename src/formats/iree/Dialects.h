/// As much of IREE's dialects as iree-turbine writes around the torch dialect, and as external
/// weights need. Their ops are not registered, and their attributes are opaque.

#pragma once

#include "support/LLVM.h"

#include "mlir/IR/BuiltinAttributes.h"

namespace tenon::iree {

/// Has `sym_name`, `type`, and perhaps `initial_value` and `is_mutable`.
inline constexpr llvm::StringLiteral globalOp = "util.global";
/// Each names its global in the attribute `global`.
inline constexpr llvm::StringLiteral loadOp = "util.global.load";
inline constexpr llvm::StringLiteral storeOp = "util.global.store";

void loadDialects(mlir::MLIRContext &context);

/// Registers the ops whose properties bytecode would lose. Text cannot be read after that.
void prepareForBytecode(mlir::MLIRContext &context);

struct ParameterName {
  std::string scope;
  std::string key;
};

/// `#flow.parameter.named<"scope"::"key"> : type`
mlir::Attribute parameterAttribute(const ParameterName &name, mlir::Type type);
/// Of such an attribute, or of the same in the `stream` dialect.
std::optional<ParameterName> parameterNamedBy(mlir::Attribute attribute);

bool isUninitialized(mlir::Attribute attribute);

} // namespace tenon::iree
