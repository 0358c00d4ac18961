/// What a source graph says of its values: their names and their declared types.

#pragma once

#include "formats/torch/Dialect.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringMap.h"

namespace tenon {

/// A name of its own for each value in a function. It is the user's wherever the file has one.
class ValueNames {
public:
  explicit ValueNames(mlir::func::FuncOp function);

  StringRef of(mlir::Value value) const { return names.at(value); }
  /// Null if there is none.
  mlir::Value find(StringRef name) const { return values.lookup(name); }
  /// A name like `wanted` that nothing has. It stands for `value` from now on.
  StringRef add(const std::string &wanted, mlir::Value value);

private:
  DenseMap<mlir::Value, StringRef> names;
  llvm::StringMap<mlir::Value> values;
};

std::string nameOfInput(mlir::func::FuncOp function, unsigned position);
/// Empty if the file gives none.
StringRef nameOfResult(mlir::OpResult result);
std::string nameOfOutput(mlir::func::FuncOp function, unsigned position);

/// A tensor's type, with a name or an empty string for each dim.
struct NamedDeclaration : torch::Declaration {
  std::vector<std::string> dimNames;
};

/// Of a tensor, or of those in a sequence or an optional.
std::optional<NamedDeclaration> declarationOf(mlir::Value value);

/// Changes the type of a tensor. `updateSignature` must follow.
void declare(mlir::Value tensor, const NamedDeclaration &declaration);

/// Gives `function` the types of its block's arguments and of what it returns.
void updateSignature(mlir::func::FuncOp function);

inline bool isTensor(mlir::Value value) {
  return isa<torch::ValueTensorType, torch::MutableTensorType>(value.getType());
}

} // namespace tenon
