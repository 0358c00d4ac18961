/// Runs single passes on core IR, for lit tests. Each pass of the pipeline is a flag.

#include "core/ir/Ops.h"
#include "driver/Pipeline.h"

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

using namespace tenon;

namespace {

/// One of Tenon's passes, as MLIR's pass manager wants it. Symbols are verified around it.
class Adapter : public mlir::PassWrapper<Adapter, mlir::OperationPass<mlir::func::FuncOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Adapter)

  explicit Adapter(const tenon::Pass &pass) : pass(pass) {}
  StringRef getArgument() const override { return pass.name; }

  void runOnOperation() override {
    mlir::func::FuncOp function = getOperation();
    if (failed(verifySymbols(function)))
      return signalPassFailure();
    try {
      pass.run(function);
    } catch (const std::exception &error) {
      function.emitError(error.what());
      return signalPassFailure();
    }
    if (failed(verifySymbols(function)))
      signalPassFailure();
  }

private:
  const tenon::Pass &pass;
};

} // namespace

int main(int argc, char **argv) {
  static constexpr tenon::Pass onlyVerify{"verify-symbols", [](mlir::func::FuncOp) {},
                                          Product::Core};
  mlir::registerPass([] { return std::make_unique<Adapter>(onlyVerify); });
  for (const tenon::Pass &pass : allPasses())
    mlir::registerPass([&pass] { return std::make_unique<Adapter>(pass); });

  mlir::DialectRegistry registry;
  registry.insert<TenonDialect, mlir::func::FuncDialect>();
  // Functions are compiled one at a time, so that new symbols get the same names in every run.
  SmallVector<char *> arguments(argv, argv + argc);
  std::string serial = "--mlir-disable-threading";
  arguments.push_back(serial.data());
  return mlir::asMainReturnCode(mlir::MlirOptMain(static_cast<int>(arguments.size()),
                                                  arguments.data(), "Tenon's passes\n", registry));
}
