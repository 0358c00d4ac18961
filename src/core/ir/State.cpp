#include "core/ir/State.h"

namespace tenon {

static mlir::Attribute attributeOf(mlir::BlockArgument argument, StringRef name) {
  auto function = dyn_cast<mlir::func::FuncOp>(argument.getOwner()->getParentOp());
  return function ? function.getArgAttr(argument.getArgNumber(), name) : mlir::Attribute();
}

std::optional<Buffer> bufferOf(mlir::BlockArgument argument) {
  auto axis = dyn_cast_or_null<mlir::IntegerAttr>(attributeOf(argument, appendAxisAttribute));
  auto length = dyn_cast_or_null<DimsAttr>(attributeOf(argument, lengthAttribute));
  if (!axis || !length)
    return std::nullopt;
  auto kept = dyn_cast_or_null<DimsAttr>(attributeOf(argument, keptAttribute));
  return Buffer{argument, axis.getInt(), length.getValue().front(),
                kept ? std::optional(kept.getValue().front()) : std::nullopt,
                attributeOf(argument, overwritesAttribute) != nullptr};
}

bool isCarried(mlir::BlockArgument argument) {
  return attributeOf(argument, carriedAttribute) != nullptr;
}

bool isState(mlir::BlockArgument argument) {
  return isCarried(argument) || attributeOf(argument, initialAttribute);
}

std::optional<int64_t> writtenBy(mlir::func::FuncOp function, size_t result) {
  auto target = function.getResultAttrOfType<mlir::IntegerAttr>(result, writesAttribute);
  return target ? std::optional(target.getInt()) : std::nullopt;
}

} // namespace tenon
