#include "debug/Resize.h"

#include "debug/Graph.h"

namespace tenon::debug {
namespace {

/// A longer list of integers is taken for data.
constexpr int64_t mostSizes = 8;

constexpr llvm::StringLiteral sizeAttributes[] = {"value",
                                                  "torch.onnx.group",
                                                  "torch.onnx.kernel_shape",
                                                  "torch.onnx.strides",
                                                  "torch.onnx.split",
                                                  "torch.onnx.hidden_size"};

Array leadingPart(const Array &whole, ArrayRef<int64_t> shape) {
  Array part = Array::zeros(whole.dtype(), shape);
  int64_t width = bytesOf(whole.dtype());
  for (int64_t index : llvm::seq(part.count())) {
    int64_t position = 0, stride = 1, rest = index;
    for (int64_t axis : llvm::reverse(llvm::seq(part.rank()))) {
      position += rest % shape[axis] * stride;
      rest /= shape[axis];
      stride *= whole.shape()[axis];
    }
    std::memcpy(part.mutableData() + index * width, whole.data() + position * width, width);
  }
  return part;
}

struct Shrinker {
  int64_t shrunk(int64_t size) const { return sizes.contains(size) ? sizes.at(size) : size; }

  Sizes shrunk(ArrayRef<int64_t> shape) const {
    return llvm::map_to_vector<4>(shape, [&](int64_t size) { return shrunk(size); });
  }

  mlir::Attribute shrunk(mlir::Attribute attribute) const {
    if (auto number = dyn_cast<mlir::IntegerAttr>(attribute);
        number && number.getType().isInteger(64))
      return mlir::IntegerAttr::get(number.getType(), shrunk(number.getValue().getSExtValue()));
    if (auto list = dyn_cast<mlir::ArrayAttr>(attribute))
      return mlir::ArrayAttr::get(
          list.getContext(),
          llvm::map_to_vector(list, [&](mlir::Attribute item) { return shrunk(item); }));
    auto weight = dyn_cast<torch::WeightAttr>(attribute);
    if (!weight || !dtypeNumbered(weight.getTensorType().getDeclaration().element))
      return attribute;
    Array array = arrayOf(weight, source.weights);
    if (array.dtype() == DType::I64 && array.count() <= mostSizes) {
      Sizes numbers = llvm::map_to_vector<4>(llvm::seq(array.count()),
                                             [&](int64_t index) { return array.integer(index); });
      array = Array::ofIntegers(DType::I64, array.shape(), shrunk(numbers));
    }
    Sizes shape = shrunk(array.shape());
    return addWeight(source, ArrayRef(shape) == array.shape() ? array : leadingPart(array, shape));
  }

  void shrink(mlir::ValueRange values) const {
    for (mlir::Value value : llvm::make_filter_range(values, isTensor))
      if (std::optional<NamedDeclaration> declared = declarationOf(value);
          declared && declared->sizes) {
        declared->sizes = shrunk(*declared->sizes);
        declare(value, *declared);
      }
  }

  void shrink(mlir::Operation *op) const {
    for (mlir::NamedAttribute attribute : op->getAttrDictionary())
      if (isa<torch::WeightAttr>(attribute.getValue()) ||
          llvm::is_contained(sizeAttributes, attribute.getName().getValue()))
        op->setAttr(attribute.getName(), shrunk(attribute.getValue()));
    shrink(op->getResults());
    for (mlir::Region &region : op->getRegions())
      shrink(region.getArguments());
  }

  Source &source;
  const std::map<int64_t, int64_t> &sizes;
};

} // namespace

void shrinkSizes(Source &source, const std::map<int64_t, int64_t> &sizes) {
  if (sizes.empty())
    return;
  modelOf(source).walk([&](mlir::Operation *op) { Shrinker{source, sizes}.shrink(op); });
}

} // namespace tenon::debug
