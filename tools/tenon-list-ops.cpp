/// Prints the name of each ONNX op that has a rule. The manual's table of ops is made from this.

#include "frontend/onnx/Rules.h"

int main() {
  for (tenon::StringRef op : tenon::onnx::Rules::all().ops())
    llvm::outs() << op << '\n';
}
