#pragma once

#include "core/Function.h"
#include "dim/Condition.h"
#include "support/WeightTable.h"

#include "mlir/IR/Dialect.h"

namespace tenon {

/// The core dialect, `tn`.
class TenonDialect : public mlir::Dialect {
public:
  explicit TenonDialect(mlir::MLIRContext *context);
  static constexpr llvm::StringLiteral getDialectNamespace() { return "tn"; }

  mlir::Type parseType(mlir::DialectAsmParser &parser) const override;
  void printType(mlir::Type type, mlir::DialectAsmPrinter &printer) const override;
  mlir::Attribute parseAttribute(mlir::DialectAsmParser &parser, mlir::Type type) const override;
  void printAttribute(mlir::Attribute attribute, mlir::DialectAsmPrinter &printer) const override;

  /// What `tn.weight` refers to.
  WeightTable weights;
};

/// Loads the dialect if need be.
WeightTable &weightsOf(mlir::MLIRContext *context);

/// The attribute that names a function's argument or result.
inline constexpr llvm::StringLiteral nameAttribute = "tn.name";

/// The user's node behind a location, for a message: the name of a `NameLoc`, such as
/// `MatMul node 'fc1'`, or `file:line:column`. Empty if it is unknown.
std::string describe(mlir::Location location);

namespace detail {

/// Uniqued storage of one value.
template <typename Base, typename Value> struct Storage : Base {
  using KeyTy = Value;
  explicit Storage(Value value) : value(std::move(value)) {}
  bool operator==(const Value &other) const { return value == other; }
  static llvm::hash_code hashKey(const Value &value) { return llvm::hash_combine(value); }
  template <typename Allocator> static Storage *construct(Allocator &allocator, Value value) {
    return new (allocator.template allocate<Storage>()) Storage(std::move(value));
  }
  Value value;
};

struct DimList {
  Dims dims;
  DType dtype = DType::I64;
  bool operator==(const DimList &) const = default;
};
inline llvm::hash_code hash_value(const DimList &list) {
  return llvm::hash_combine(llvm::hash_combine_range(list.dims), list.dtype);
}

} // namespace detail

/// `!tn.tensor<[batch, past + seq, 768], f32>`
class TensorType
    : public mlir::Type::TypeBase<TensorType, mlir::Type,
                                  detail::Storage<mlir::TypeStorage, detail::DimList>> {
public:
  using Base::Base;
  static constexpr llvm::StringLiteral name = "tn.tensor";
  static TensorType get(mlir::MLIRContext *context, ArrayRef<Dim> shape, DType dtype) {
    return Base::get(context, detail::DimList{Dims(shape), dtype});
  }

  ArrayRef<Dim> getShape() const { return getImpl()->value.dims; }
  DType getDType() const { return getImpl()->value.dtype; }
  int64_t getRank() const { return std::ssize(getShape()); }
  /// The shape, if all of it is constant.
  std::optional<Sizes> getSizes() const;
};

/// `!tn.symbol<n>`: the value of this type is the definition of the symbol `n`.
class SymbolType
    : public mlir::Type::TypeBase<SymbolType, mlir::Type, detail::Storage<mlir::TypeStorage, Dim>> {
public:
  using Base::Base;
  static constexpr llvm::StringLiteral name = "tn.symbol";
  static SymbolType get(mlir::MLIRContext *context, Dim symbol) {
    return Base::get(context, symbol);
  }

  Dim getSymbol() const { return getImpl()->value; }
};

/// `#tn.dims<[i, j + 1]>`
class DimsAttr
    : public mlir::Attribute::AttrBase<DimsAttr, mlir::Attribute,
                                       detail::Storage<mlir::AttributeStorage, detail::DimList>> {
public:
  using Base::Base;
  static constexpr llvm::StringLiteral name = "tn.dims";
  static DimsAttr get(mlir::MLIRContext *context, ArrayRef<Dim> dims) {
    return Base::get(context, detail::DimList{Dims(dims)});
  }

  ArrayRef<Dim> getValue() const { return getImpl()->value.dims; }
};

/// `#tn.condition<le(seq, 512)>`, or `eq`, `ne`, `broadcastable` or `broadcasts_to`.
class ConditionAttr
    : public mlir::Attribute::AttrBase<ConditionAttr, mlir::Attribute,
                                       detail::Storage<mlir::AttributeStorage, Condition>> {
public:
  using Base::Base;
  static constexpr llvm::StringLiteral name = "tn.condition";
  static ConditionAttr get(mlir::MLIRContext *context, Condition condition) {
    return Base::get(context, condition);
  }

  Condition getValue() const { return getImpl()->value; }
};

inline TensorType typeOf(mlir::Value tensor) { return cast<TensorType>(tensor.getType()); }
inline ArrayRef<Dim> shapeOf(mlir::Value tensor) { return typeOf(tensor).getShape(); }
inline DType dtypeOf(mlir::Value tensor) { return typeOf(tensor).getDType(); }
inline Dim symbolOf(mlir::Value token) { return cast<SymbolType>(token.getType()).getSymbol(); }

} // namespace tenon

MLIR_DECLARE_EXPLICIT_TYPE_ID(tenon::TenonDialect)
