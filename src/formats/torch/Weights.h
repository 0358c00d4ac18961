#pragma once

#include "formats/ExternalFiles.h"
#include "formats/Source.h"
#include "formats/torch/Dialect.h"

#include <random>

namespace tenon::torch {

/// Finds the elements of a module's constants: inline, in a resource, or in another file.
class WeightLoader {
public:
  /// `resources` has the hex digits of those resources that MLIR's parser has not seen.
  WeightLoader(Source &source, StringRef path, const ReadOptions &options,
               const llvm::StringMap<StringRef> &resources);

  /// The array of a complex constant has the parts on a last axis.
  WeightAttr load(mlir::ElementsAttr elements);

private:
  Array loadResource(mlir::DenseResourceElementsAttr elements, DType dtype,
                     ArrayRef<int64_t> shape);
  Array loadExternal(mlir::Attribute entry, DType dtype, ArrayRef<int64_t> shape);
  Array invent(DType dtype, ArrayRef<int64_t> shape);

  Source &source;
  const llvm::StringMap<StringRef> &resources;
  ExternalFiles files;
  bool fakesWeights;
  std::mt19937 random;
  DenseMap<mlir::Attribute, WeightAttr> loaded;
};

} // namespace tenon::torch
