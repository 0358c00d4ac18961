#pragma once

#include "formats/StoredTensor.h"
#include "formats/iree/Dialects.h"
#include "formats/torch/Dialect.h"
#include "support/MappedFile.h"

namespace tenon::iree {

/// The files that hold a module's external parameters.
class Parameters {
public:
  /// Each of `options` is `SCOPE=FILE`, or a `FILE` for every scope.
  explicit Parameters(ArrayRef<std::string> options);

  /// Absent if no file is given for its scope. `dtype` and `shape` are those of the array, and
  /// differ from `declared` for a complex tensor. Throws an `Error` if it is missing, or differs.
  std::optional<Array> find(const ParameterName &name, const torch::Declaration &declared,
                            DType dtype, ArrayRef<int64_t> shape) const;

private:
  struct File {
    std::optional<std::string> scope;
    std::string path;
    MappedFile mapped;
    StoredTensors tensors;
  };

  std::vector<File> files;
};

} // namespace tenon::iree
