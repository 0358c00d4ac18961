/// Core IR as a text file, from which a compile can go on. Its weights are a second file.

#pragma once

#include "formats/Source.h"

namespace tenon {

struct SnapshotHeader {
  /// The last phase that the module has been through.
  std::string phase;
  /// What was gathered for `tenon inspect` on the way, as JSON.
  std::string summary;
  /// What `saveOptions` gave.
  std::string options;
};

struct Snapshot : SnapshotHeader {
  mlir::OwningOpRef<mlir::ModuleOp> module;
};

/// The weights go beside `path`.
void writeSnapshot(mlir::ModuleOp module, const SnapshotHeader &given, StringRef path,
                   bool withWeights);

/// `context` must hold no weights yet.
Snapshot readSnapshot(StringRef path, const ReadOptions &options, mlir::MLIRContext &context);

} // namespace tenon
