#pragma once

#include "support/Reporter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon::tosa {

/// TOSA cannot stop a run. So this takes each requirement of `function` as a fact,
/// says its dims again with those facts, and replaces the checks by `Guards`. It also takes the
/// result shapes that the model declares, where they fix a size that comes from the value of an
/// input.
///
/// Returns the conditions on the inputs' dims.
std::vector<std::string> assumeRequirements(mlir::func::FuncOp function, Reporter &reporter);

} // namespace tenon::tosa
