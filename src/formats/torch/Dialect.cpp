#include "formats/torch/Dialect.h"

#include "formats/ElementType.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

MLIR_DEFINE_EXPLICIT_TYPE_ID(tenon::torch::TorchDialect)

namespace tenon::torch {
namespace {

void print(const Declaration &declaration, raw_ostream &stream) {
  if (declaration == Declaration())
    return;
  stream << '<';
  if (declaration.sizes) {
    stream << '[';
    llvm::interleave(
        *declaration.sizes, stream,
        [&](int64_t size) { stream << (size < 0 ? "?" : std::to_string(size)); }, ",");
    stream << ']';
  } else {
    stream << '*';
  }
  stream << ',' << nameOfElement(declaration.element) << '>';
}

/// Bytecode gives an unregistered op its first property alone. Of the ops that an import reads,
/// only this one needs more.
class SymbolicIntOp : public mlir::Op<SymbolicIntOp, mlir::BytecodeOpInterface::Trait> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SymbolicIntOp)
  using Op::Op;
  static StringRef getOperationName() { return "torch.symbolic_int"; }
  static ArrayRef<StringRef> getAttributeNames() { return {}; }

  static mlir::LogicalResult readProperties(mlir::DialectBytecodeReader &reader,
                                            mlir::OperationState &state) {
    for (StringRef name : properties) {
      mlir::Attribute value;
      if (failed(reader.readAttribute(value)))
        return mlir::failure();
      state.addAttribute(name, value);
    }
    return mlir::success();
  }

  void writeProperties(mlir::DialectBytecodeWriter &writer) {
    for (StringRef name : properties)
      writer.writeAttribute((*this)->getAttr(name));
  }

private:
  static constexpr llvm::StringLiteral properties[] = {"max_val", "min_val", "symbol_name"};
};

} // namespace

SmallVector<mlir::Operation *> opsOf(mlir::Operation *root) {
  SmallVector<mlir::Operation *> ops;
  root->walk([&](mlir::Operation *op) { ops.push_back(op); });
  return ops;
}

mlir::BlockArgument argumentBoundBy(mlir::Operation *binding) {
  if (binding->getName().stripDialect() != "bind_symbolic_shape" || binding->getNumOperands() == 0)
    return nullptr;
  mlir::Value tensor = binding->getOperand(0);
  if (mlir::Operation *copy = tensor.getDefiningOp();
      copy && copy->getName().stripDialect() == "copy.to_vtensor" && copy->getNumOperands() == 1)
    tensor = copy->getOperand(0);
  return dyn_cast<mlir::BlockArgument>(tensor);
}

TorchDialect::TorchDialect(mlir::MLIRContext *context)
    : Dialect(getDialectNamespace(), context, mlir::TypeID::get<TorchDialect>()) {
  allowUnknownOperations();
  addTypes<ValueTensorType, MutableTensorType, SpelledType, ListType, OptionalType, NoneType,
           AnyType>();
  addAttributes<WeightAttr>();
}

void TorchDialect::prepareForBytecode() { addOperations<SymbolicIntOp>(); }

void TorchDialect::printType(mlir::Type type, mlir::DialectAsmPrinter &printer) const {
  if (auto spelled = dyn_cast<SpelledType>(type)) {
    printer << spelled.getSpelling();
    return;
  }
  printer << type.getAbstractType().getName().split('.').second;
  llvm::TypeSwitch<mlir::Type>(type)
      .Case<ValueTensorType, MutableTensorType>(
          [&](auto tensor) { print(tensor.getDeclaration(), printer.getStream()); })
      .Case<ListType, OptionalType>([&](auto container) {
        printer << '<';
        printType(container.getContained(), printer);
        printer << '>';
      });
}

void TorchDialect::printAttribute(mlir::Attribute attribute,
                                  mlir::DialectAsmPrinter &printer) const {
  auto weight = cast<WeightAttr>(attribute);
  printer << "weight<" << weight.getPosition() << ", ";
  printType(weight.getTensorType(), printer);
  printer << '>';
}

} // namespace tenon::torch
