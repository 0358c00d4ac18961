#pragma once

#include "formats/ExternalFiles.h"
#include "formats/onnx/Model.h"

namespace tenon::onnx {

/// Finds the elements of a model's tensors, without a copy wherever the file's layout allows.
class TensorLoader {
public:
  /// External data must lie in `dataDirectory` or, if that is empty, beside the model at `path`.
  TensorLoader(MappedFile model, StringRef path, StringRef dataDirectory);

  Array load(const TensorProto &tensor, DType dtype);
  /// The bytes of the whole message, by which a tensor of any type can be written again.
  Array loadMessage(const TensorProto &tensor) const;

private:
  Array loadExternal(const TensorProto &tensor, DType dtype);
  Array loadTypedFields(const TensorProto &tensor, DType dtype) const;
  Array loadSparse(const TensorProto &tensor, DType dtype);

  MappedFile model;
  ExternalFiles externalFiles;
};

} // namespace tenon::onnx
