/// The source graph: the user's ops, in the generic shape of the torch dialect, whatever the file's
/// format was. `formats/torch/Dialect.h` names its ops, types and attributes.

#pragma once

#include "formats/torch/Dialect.h"
#include "support/WeightTable.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <string>

namespace tenon {

struct ReadOptions {
  /// What messages call the file, if not its path.
  std::string displayName;
  /// The folder of external data, if not the file's own.
  std::string dataDirectory;
  /// Which function of a torch-dialect file to compile, if not its only public one.
  std::string function;
  /// Whether weights that were stripped from the file get seeded stand-ins.
  bool fakesWeights = false;
  /// The files of a module's external parameters, each as `SCOPE=FILE` or `FILE`.
  std::vector<std::string> parameters;
  /// Files that define custom ops: ONNX files of functions, and object files.
  std::vector<std::string> customOps;
  /// Such as `acme.RowSums=row_sums(f32[n, d]) -> f32[n]`.
  std::vector<std::string> cOps;
  /// The names of the ops that an export leaves whole.
  std::vector<std::string> keptOps;
};

enum class Format : uint8_t { Onnx, Torch };

struct Source {
  /// Its first function is the model. Each op's location is a `NameLoc` such as `MatMul node
  /// 'fc1'`.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// What each `torch::WeightAttr` refers to.
  WeightTable weights;
  Format format = Format::Onnx;
  /// The signature of the C function of each custom ONNX op that has one.
  llvm::StringMap<std::string> cFunctions;
  /// As in `ReadOptions`.
  std::vector<std::string> keptOps;
};

mlir::func::FuncOp modelOf(const Source &source);

/// Throws an `Error` if Tenon lacks its element type.
Array arrayOf(torch::WeightAttr weight, const WeightTable &weights);

/// Reads a model, whose format is told by its content, and loads the dialects that it needs.
/// Throws an `Error` that names the file.
Source readSource(StringRef path, const ReadOptions &options, mlir::MLIRContext &context);

/// Only a graph of ONNX nodes can be written as ONNX. The torch dialect is written as text.
void writeSource(const Source &source, Format format, StringRef path);

} // namespace tenon
