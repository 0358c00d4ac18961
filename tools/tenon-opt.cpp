/// Runs single passes on core IR, for lit tests. Each pass of the pipeline is a flag. So is each of
/// their options, with `option-` in front.

#include "driver/Passes.h"
#include "fusion/Verify.h"

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

using namespace tenon;

namespace {

/// One of Tenon's passes, as MLIR's pass manager wants it. The function is verified around it.
class Adapter : public mlir::PassWrapper<Adapter, mlir::OperationPass<mlir::func::FuncOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Adapter)

  Adapter(const tenon::Pass &pass, const PassOptions &options) : pass(pass), options(options) {}
  StringRef getArgument() const override { return pass.name; }

  void runOnOperation() override {
    mlir::func::FuncOp function = getOperation();
    auto isValid = [&] {
      return succeeded(verifySymbols(function)) && succeeded(verifyKernels(function));
    };
    try {
      if (!isValid())
        return signalPassFailure();
      Reporter silent;
      tenon::run(pass.run, function, contextOf(function, options, silent));
      if (!isValid())
        signalPassFailure();
    } catch (const std::exception &error) {
      function.emitError(error.what());
      signalPassFailure();
    }
  }

private:
  const tenon::Pass &pass;
  const PassOptions &options;
};

void doNothing(mlir::func::FuncOp) {}

} // namespace

int main(int argc, char **argv) {
  PassOptions options;
  Flags flags("option-");
  options.declare(flags);
  std::vector<tenon::Pass> passes = allPasses();
  passes.push_back({"verify-function", Phase::Core, doNothing});
  for (const tenon::Pass &pass : passes)
    mlir::registerPass([&] { return std::make_unique<Adapter>(pass, options); });

  mlir::DialectRegistry registry;
  registry.insert<TenonDialect, mlir::func::FuncDialect>();
  // Functions are compiled one at a time, so that new symbols get the same names in every run.
  SmallVector<char *> arguments(argv, argv + argc);
  std::string serial = "--mlir-disable-threading";
  arguments.push_back(serial.data());
  return mlir::asMainReturnCode(mlir::MlirOptMain(static_cast<int>(arguments.size()),
                                                  arguments.data(), "Tenon's passes\n", registry));
}
