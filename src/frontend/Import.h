/// From a source graph to the core dialect.

#pragma once

#include "dim/Dim.h"
#include "formats/Source.h"
#include "support/Reporter.h"

#include <map>
#include <vector>

namespace tenon {

/// The options' texts, as the user wrote them. A mistake in one throws a `UsageError`.
struct ImportOptions {
  /// Such as `ids=batch,128`. The name may be a glob pattern. A dim is a constant, a name, `?` for
  /// what the file says, or an expression such as `past+seq`, which becomes a requirement.
  std::vector<std::string> shapes;
  /// Such as `seq<=512`.
  std::vector<std::string> assumptions;
  /// The values to return in place of the model's outputs. They may be inner ones.
  std::vector<std::string> outputs;
  /// Whether the model's weights become parameters: see `core/ir/Parameters.h`.
  bool hasParameters = false;
};

/// What the import has found out about a value of the model's own block.
struct Inferred {
  /// Absent unless it is a tensor.
  std::optional<DType> dtype;
  Dims shape;
  /// Of a size, or of a short list or tensor of sizes.
  Dims elements;
  std::optional<Array> constant;
};
using Inferences = DenseMap<mlir::Value, Inferred>;

/// Gives a module with one core function, `main`. A fault of the model throws an `Error` that names
/// the node; unsupported ops are all named at once.
mlir::OwningOpRef<mlir::ModuleOp> importSource(const Source &source, const ImportOptions &options,
                                               Reporter &reporter,
                                               Inferences *inferences = nullptr);

/// The ops of a model. One outside ONNX's default domain has its domain and a dot in front.
struct Census {
  struct Unsupported {
    std::string op;
    /// The first node of the kind.
    std::string node;
    int64_t count;
  };

  std::map<std::string, int64_t> ops;
  std::vector<Unsupported> unsupported;
};

Census takeCensus(const Source &source);

/// Such as `aten.add.Tensor`, sorted. In-place forms, and the copying forms of views, are supported
/// with their ops and are not listed.
std::vector<StringRef> supportedAtenOps();

} // namespace tenon
