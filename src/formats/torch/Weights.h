#pragma once

#include "formats/ExternalFiles.h"
#include "formats/Source.h"
#include "formats/iree/Parameters.h"
#include "formats/torch/Dialect.h"

#include <random>

namespace tenon::torch {

/// The number of a builtin element type. A signless integer counts as signed.
int64_t elementOf(mlir::Type type);

/// Finds the elements of a module's constants: inline, in a resource, or in another file.
class WeightLoader {
public:
  /// `resources` has the hex digits of those resources that MLIR's parser has not seen.
  WeightLoader(Source &source, StringRef path, const ReadOptions &options,
               const llvm::StringMap<StringRef> &resources);

  /// The array of a complex constant has the parts on a last axis.
  WeightAttr load(mlir::ElementsAttr elements);
  /// The initial value of a global: elements, a number or an external parameter. Without one, or
  /// if it is uninitialised, it is zeros.
  WeightAttr loadGlobal(mlir::Attribute value, const Declaration &declared);
  /// Its name among the model's weights, or null.
  mlir::StringAttr nameOf(mlir::ElementsAttr elements);

private:
  /// `make` is not called for an element type that Tenon lacks.
  WeightAttr add(const Declaration &declared, function_ref<Array(DType, ArrayRef<int64_t>)> make);
  Array loadElements(mlir::ElementsAttr elements, DType dtype, ArrayRef<int64_t> shape);
  Array loadParameter(const iree::ParameterName &name, const Declaration &declared, DType dtype,
                      ArrayRef<int64_t> shape);
  Array loadResource(mlir::DenseResourceElementsAttr elements, DType dtype,
                     ArrayRef<int64_t> shape);
  Array loadExternal(mlir::Attribute entry, DType dtype, ArrayRef<int64_t> shape);
  Array invent(DType dtype, ArrayRef<int64_t> shape);

  Source &source;
  const llvm::StringMap<StringRef> &resources;
  ExternalFiles files;
  iree::Parameters parameters;
  bool fakesWeights;
  std::mt19937 random;
  int64_t literalCount = 0;
  DenseMap<mlir::Attribute, WeightAttr> loaded;
};

} // namespace tenon::torch
