/// As much of the torch dialect as a source graph needs. Its ops are not registered.

#pragma once

#include "support/Array.h"

#include "mlir/IR/Dialect.h"

#include <tuple>

namespace tenon::torch {

class TorchDialect : public mlir::Dialect {
public:
  explicit TorchDialect(mlir::MLIRContext *context);
  static constexpr llvm::StringLiteral getDialectNamespace() { return "torch"; }

  /// Registers the ops whose properties bytecode would lose. Text cannot be read after that.
  void prepareForBytecode();

  std::optional<ParseOpHook> getParseOperationHook(StringRef name) const override;
  mlir::Type parseType(mlir::DialectAsmParser &parser) const override;
  void printType(mlir::Type type, mlir::DialectAsmPrinter &printer) const override;
  void printAttribute(mlir::Attribute attribute, mlir::DialectAsmPrinter &printer) const override;
};

/// `root` and all ops in it, inner ones first. They may be replaced while this is gone through.
SmallVector<mlir::Operation *> opsOf(mlir::Operation *root);

/// The argument that a `bind_symbolic_shape` speaks of, or null. For one that may be written, it
/// speaks of a copy.
mlir::BlockArgument argumentBoundBy(mlir::Operation *binding);

/// An ONNX node. Its `name` is `onnx.` and the op type. Its regions are its subgraphs, in the
/// alphabetical order of their attributes' names.
inline constexpr llvm::StringLiteral operatorOp = "torch.operator";
inline constexpr llvm::StringLiteral terminatorOp = "torch.operator_terminator";
/// Stands for an omitted input.
inline constexpr llvm::StringLiteral noneOp = "torch.constant.none";

inline constexpr llvm::StringLiteral onnxOpPrefix = "onnx.";
inline constexpr llvm::StringLiteral onnxAttributePrefix = "torch.onnx.";
/// On a function: the default domain's version, and a dictionary of the others'.
inline constexpr llvm::StringLiteral opsetAttribute = "torch.onnx_meta.opset_version";
inline constexpr llvm::StringLiteral opsetsAttribute = "torch.onnx_meta.opset_versions";

// What torch-dialect text leaves out.

/// On a module: for each `dense_resource` that lies in another file, its `file`, its `offset`,
/// and any `name` that it has in the model.
inline constexpr llvm::StringLiteral weightsAttribute = "tenon.weights";
/// On a constant: the name that it has among the model's weights.
inline constexpr llvm::StringLiteral weightNameAttribute = "tenon.weight";
/// On a `global_slot.get`: the slot is state even if only another function changes it.
inline constexpr llvm::StringLiteral stateAttribute = "tenon.state";
/// On an ATen op that may be kept whole: the names of its parameters.
inline constexpr llvm::StringLiteral parameterNamesAttribute = "tenon.parameters";
/// On an op: its one region says what it means. With the value false, that gives only its shapes.
inline constexpr llvm::StringLiteral definitionAttribute = "tenon.defines";
/// On a node outside the default domain.
inline constexpr llvm::StringLiteral domainAttribute = "tenon.domain";
/// On an ATen op that was written as a `torch.operator`: the name that it had there.
inline constexpr llvm::StringLiteral operatorNameAttribute = "tenon.operator";
/// On an ONNX node, but not on an initializer: its name, which may be empty.
inline constexpr llvm::StringLiteral nodeNameAttribute = "tenon.node";
/// On a function: the messages of an ONNX model's `metadata_props`.
inline constexpr llvm::StringLiteral metadataAttribute = "tenon.metadata";
/// On a node: the names of its results.
inline constexpr llvm::StringLiteral resultNamesAttribute = "tenon.results";
/// On a node with regions: the names of their attributes.
inline constexpr llvm::StringLiteral subgraphNamesAttribute = "tenon.subgraphs";
/// On a function's argument or result.
inline constexpr llvm::StringLiteral valueNameAttribute = "tenon.name";
/// On a function's argument: a name, or an empty string, for each dim. On a node: such a list for
/// each result.
inline constexpr llvm::StringLiteral dimNamesAttribute = "tenon.dims";

namespace detail {

template <typename Base, typename Key> struct Storage : Base {
  using KeyTy = Key;
  explicit Storage(Key key) : key(std::move(key)) {}
  bool operator==(const Key &other) const { return key == other; }
  static llvm::hash_code hashKey(const Key &key) { return llvm::hash_combine(key); }
  template <typename Allocator> static Storage *construct(Allocator &allocator, Key key) {
    return new (allocator.template allocate<Storage>()) Storage(std::move(key));
  }
  Key key;
};

} // namespace detail

/// What a file says of a tensor.
struct Declaration {
  /// A number of ONNX's `TensorProto.DataType`, which may be no `DType`; 0 if it is not given.
  int64_t element = 0;
  /// Absent if the rank is not given. A size that is not given is -1.
  std::optional<Sizes> sizes;

  bool operator==(const Declaration &) const = default;
};
inline llvm::hash_code hash_value(const Declaration &declaration) {
  return llvm::hash_combine(declaration.element,
                            llvm::hash_combine_range(declaration.sizes.value_or(Sizes())));
}

/// `!torch.vtensor<[?,4],f32>`
class ValueTensorType
    : public mlir::Type::TypeBase<ValueTensorType, mlir::Type,
                                  detail::Storage<mlir::TypeStorage, Declaration>> {
public:
  using Base::Base;
  static constexpr llvm::StringLiteral name = "torch.vtensor";
  static ValueTensorType get(mlir::MLIRContext *context, const Declaration &declaration = {}) {
    return Base::get(context, declaration);
  }

  const Declaration &getDeclaration() const { return getImpl()->key; }
};

/// `!torch.tensor<[?,4],f32>`: a tensor that may be written, and may share memory with others.
class MutableTensorType
    : public mlir::Type::TypeBase<MutableTensorType, mlir::Type,
                                  detail::Storage<mlir::TypeStorage, Declaration>> {
public:
  using Base::Base;
  static constexpr llvm::StringLiteral name = "torch.tensor";

  const Declaration &getDeclaration() const { return getImpl()->key; }
};

/// Any other type, such as `!torch.int` or `!torch.tuple<int, int>`, by its spelling.
class SpelledType : public mlir::Type::TypeBase<SpelledType, mlir::Type,
                                                detail::Storage<mlir::TypeStorage, std::string>> {
public:
  using Base::Base;
  static constexpr llvm::StringLiteral name = "torch.spelled";

  StringRef getSpelling() const { return getImpl()->key; }
};

/// The type that is written `!torch.` and then `spelling`. Null if that is malformed.
mlir::Type typeSpelled(mlir::MLIRContext *context, StringRef spelling);

/// Of either kind of tensor, and of a number as the tensor of rank 0 that would hold it.
std::optional<Declaration> declarationOf(mlir::Type type);

/// `!torch.list<vtensor>`: an ONNX sequence.
class ListType : public mlir::Type::TypeBase<ListType, mlir::Type,
                                             detail::Storage<mlir::TypeStorage, mlir::Type>> {
public:
  using Base::Base;
  static constexpr llvm::StringLiteral name = "torch.list";
  static ListType get(mlir::Type contained) { return Base::get(contained.getContext(), contained); }

  mlir::Type getContained() const { return getImpl()->key; }
};

/// `!torch.optional<vtensor>`
class OptionalType : public mlir::Type::TypeBase<OptionalType, mlir::Type,
                                                 detail::Storage<mlir::TypeStorage, mlir::Type>> {
public:
  using Base::Base;
  static constexpr llvm::StringLiteral name = "torch.optional";
  static OptionalType get(mlir::Type contained) {
    return Base::get(contained.getContext(), contained);
  }

  mlir::Type getContained() const { return getImpl()->key; }
};

/// `!torch.none`: also the type of an output that a node omits.
class NoneType : public mlir::Type::TypeBase<NoneType, mlir::Type, mlir::TypeStorage> {
public:
  using Base::Base;
  static constexpr llvm::StringLiteral name = "torch.none";
};

/// `!torch.any`: a map, or something else that is made of no tensors.
class AnyType : public mlir::Type::TypeBase<AnyType, mlir::Type, mlir::TypeStorage> {
public:
  using Base::Base;
  static constexpr llvm::StringLiteral name = "torch.any";
};

/// `#torch.weight<3, vtensor<[4,6],f32>>`: a constant, by its position in the source's table. Of
/// one whose element type Tenon lacks, the table has the ONNX message, or else nothing.
class WeightAttr
    : public mlir::Attribute::AttrBase<
          WeightAttr, mlir::Attribute,
          detail::Storage<mlir::AttributeStorage, std::pair<int64_t, ValueTensorType>>> {
public:
  using Base::Base;
  static constexpr llvm::StringLiteral name = "torch.weight";
  static WeightAttr get(int64_t position, ValueTensorType type) {
    return Base::get(type.getContext(), std::pair(position, type));
  }

  int64_t getPosition() const { return getImpl()->key.first; }
  ValueTensorType getTensorType() const { return getImpl()->key.second; }
};

} // namespace tenon::torch

MLIR_DECLARE_EXPLICIT_TYPE_ID(tenon::torch::TorchDialect)
