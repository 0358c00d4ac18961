#include "formats/torch/Dialect.h"

#include "formats/ElementType.h"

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

} // namespace

TorchDialect::TorchDialect(mlir::MLIRContext *context)
    : Dialect(getDialectNamespace(), context, mlir::TypeID::get<TorchDialect>()) {
  allowUnknownOperations();
  addTypes<ValueTensorType, ListType, OptionalType, NoneType, AnyType>();
  addAttributes<WeightAttr>();
}

void TorchDialect::printType(mlir::Type type, mlir::DialectAsmPrinter &printer) const {
  printer << type.getAbstractType().getName().split('.').second;
  llvm::TypeSwitch<mlir::Type>(type)
      .Case([&](ValueTensorType tensor) { print(tensor.getDeclaration(), printer.getStream()); })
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
