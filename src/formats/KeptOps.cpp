#include "formats/KeptOps.h"

#include "llvm/ADT/StringExtras.h"

namespace tenon {

bool isNameOf(StringRef name, StringRef op, bool isOnnx) {
  std::string dotted = llvm::join(llvm::split(name.trim(), "::"), ".");
  if (op == dotted)
    return true;
  name = dotted;
  if (name.consume_front("torch."))
    name.consume_front("ops.");
  if (isOnnx) {
    if (!name.consume_front("onnx."))
      name.consume_front("ai.onnx.");
    return op == name || (!name.empty() && op.rsplit('.').second == name);
  }
  bool hasOverload = name.consume_back(".default");
  return op == name || (!hasOverload && name.count('.') == 1 && op.rsplit('.').first == name);
}

bool isAmong(ArrayRef<std::string> names, StringRef op, bool isOnnx) {
  return llvm::any_of(names, [&](StringRef name) { return isNameOf(name, op, isOnnx); });
}

} // namespace tenon
