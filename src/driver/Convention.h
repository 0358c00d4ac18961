/// A model's `Convention` travels from the source to the artifact as attributes of the core module,
/// so that a compile which goes on from a snapshot has it too.

#pragma once

#include "artifact/Artifact.h"
#include "frontend/Import.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {

/// Copies what `source` says about its calls to `core`. Carrying state takes inputs and outputs
/// away, so a model that `carriesState` loses its nesting.
void noteConvention(const Source &source, const Census &census, bool carriesState,
                    mlir::ModuleOp core);

Convention conventionOf(mlir::func::FuncOp function);

} // namespace tenon
