/// Makes `tenon-compile-faulty`, for the tests of `tenon verify` and `tenon reduce`. If
/// `TENON_TEST_FAULT` is `KIND:PASS:NODE`, then PASS goes wrong at a node whose description has
/// NODE:
///
/// - `wrong` scales the node's result by 1.05, and `hidden` does so unless that is an output.
/// - `throw`, `crash` and `hang` stop the compiler.

#include "core/builder/Builder.h"
#include "driver/Pipeline.h"
#include "interpreter/Interpreter.h"

#include <csignal>
#include <unistd.h>

namespace tenon {
namespace {

void plantFault(mlir::func::FuncOp function, StringRef pass) {
  SmallVector<StringRef, 3> parts;
  StringRef(std::getenv("TENON_TEST_FAULT")).split(parts, ':', 2);
  if (parts.size() != 3 || parts[1] != pass)
    return;
  StringRef kind = parts[0];
  mlir::Operation *victim = nullptr;
  for (mlir::Operation &op : function.front())
    if (!tensorsIn(op.getResults()).empty() && isFloat(dtypeOf(op.getResult(0))) &&
        StringRef(describe(op.getLoc())).contains(parts[2]))
      victim = &op;
  if (!victim)
    return;
  mlir::Value result = victim->getResult(0);
  auto users = llvm::map_to_vector(result.getUses(), [](mlir::OpOperand &use) { return &use; });
  if (kind == "hidden" && llvm::any_of(result.getUsers(), llvm::IsaPred<mlir::func::ReturnOp>))
    return;

  Builder builder(function, evaluateOp);
  builder.moveBefore(victim);
  builder.ops().setInsertionPointAfter(victim);
  if (kind == "throw")
    fail<InternalError>("a planted fault");
  if (kind == "crash")
    std::raise(SIGSEGV);
  if (kind == "hang")
    for (;;)
      pause();
  Tensor scaled = builder.refine(tensorOf(result) * 1.05, shapeOf(result));
  for (mlir::OpOperand *use : users)
    use->set(valueOf(scaled));
}

[[maybe_unused]] const bool isInstalled = (beforePass = plantFault);

} // namespace
} // namespace tenon
