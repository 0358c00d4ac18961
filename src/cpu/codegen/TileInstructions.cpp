#include "cpu/codegen/TileInstructions.h"

#include "cpu/codegen/Instructions.h"

namespace tenon::cpu {

bool hasTiles(const Target &target) { return target.has("amx-int8"); }

void emitTileInstruction(Code &code, llvm::Intrinsic::ID id, ArrayRef<llvm::Value *> operands) {
  useExtension(code, "amx-int8");
  code.CreateIntrinsic(id, operands);
}

} // namespace tenon::cpu
