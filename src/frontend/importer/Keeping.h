/// Imports an op as a `tn.kept`, for `--keep-op`.

#pragma once

#include "core/Tensor.h"
#include "formats/Source.h"

namespace tenon {

/// Such as `aten.add.Tensor`, `Conv` or `com.microsoft.Gelu`.
std::string nameOfOp(mlir::Operation *op);

/// Whether the user has asked for it. A constant, a branch or the like is never kept.
bool isKept(const Source &source, mlir::Operation *op);

/// Whether the region of `op` says what it means, or else what shapes it gives.
inline bool isDefinedByRegion(mlir::Operation *op) {
  return op->hasAttr(torch::definitionAttribute);
}

/// Whether its elements are known when compiling, as constants or as dims.
bool isKnown(Tensor x);

class KeptCall {
public:
  /// Takes the name of `op`, and the attributes that it has as an ONNX node.
  KeptCall(mlir::Operation *op, const WeightTable &weights);

  void addOperand(StringRef role, Tensor x);

  /// Builds the results anew, from one of `arguments` for each operand. `sizes` has what the dims
  /// of the operands are called there.
  using Definition = function_ref<Tensors(ArrayRef<Tensor> arguments, const Substitution &sizes)>;
  /// The results have the types of `like`. `define` is null if Tenon does not know the op.
  Tensors finish(ArrayRef<Tensor> like, Definition define) const;

  struct Declared {
    DType dtype;
    /// A dim is absent if only a run can tell it.
    SmallVector<std::optional<Dim>> shape;
  };
  /// For an op of which only the file's declarations are known. Throws if a rank or a dtype is not.
  static Declared declared(mlir::Value result);
  Tensors finish(ArrayRef<Declared> results, mlir::FlatSymbolRefAttr definition = nullptr) const;

  std::string name;
  Tensors operands;
  mlir::NamedAttrList settings;

private:
  /// With their roles. An attribute that is a tensor comes last, as an operand.
  SmallVector<std::pair<StringRef, Tensor>> allOperands() const;

  mlir::Location location;
  SmallVector<std::string> roles;
  SmallVector<std::pair<StringRef, Tensor>> tensorAttributes;
};

} // namespace tenon
