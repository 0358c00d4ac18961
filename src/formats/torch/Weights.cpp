#include "formats/torch/Weights.h"

#include "formats/ElementType.h"
#include "support/Limits.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/StringExtras.h"

namespace tenon::torch {
namespace {

/// What MLIR prints in place of a large constant's name, when told to leave those out.
constexpr llvm::StringLiteral elided = "__elided__";

/// A longer literal is taken for a weight.
constexpr int64_t longestList = 64;

Array allocate(DType dtype, ArrayRef<int64_t> shape) {
  check(countOf(shape) <= mostImpliedElements,
        "a constant of the shape {0} is above the limit of {1} elements", bracketed(shape),
        mostImpliedElements);
  return Array::zeros(dtype, shape);
}

void checkSize(size_t bytes, DType dtype, ArrayRef<int64_t> shape) {
  check(bytes % bytesOf(dtype) == 0 && std::cmp_equal(bytes / bytesOf(dtype), countOf(shape)),
        "its weight has {0} bytes of data, which is not the size of {1}{2}", bytes, dtype,
        bracketed(shape));
}

Array withCleanBooleans(const Array &array) {
  if (array.dtype() != DType::Bool)
    return array;
  Array flags = Array::zeros(DType::Bool, array.shape());
  for (int64_t index : llvm::seq(flags.count()))
    flags.setInteger(index, array.get<uint8_t>(index) != 0);
  return flags;
}

Array decodeHex(StringRef digits, DType dtype, ArrayRef<int64_t> shape) {
  checkSize(digits.size() / 2, dtype, shape);
  Array array = Array::zeros(dtype, shape);
  unsigned seen = 0;
  for (int64_t index : llvm::seq(array.bytes())) {
    unsigned high = llvm::hexDigitValue(digits[2 * index]);
    unsigned low = llvm::hexDigitValue(digits[2 * index + 1]);
    seen |= high | low;
    array.set<uint8_t>(index, high << 4 | low);
  }
  check(seen < 16, "the data of its weight has a character that is no hex digit");
  return array;
}

Array copyInline(mlir::DenseElementsAttr elements, DType dtype, ArrayRef<int64_t> shape) {
  ArrayRef<char> bytes = elements.getRawData();
  Array array = allocate(dtype, shape);
  for (int64_t index : llvm::seq(array.count())) {
    if (dtype == DType::Bool)
      array.setInteger(index, elements.getValues<bool>()[index]);
    else
      std::memcpy(array.mutableData() + index * bytesOf(dtype),
                  bytes.data() + index * bytesOf(dtype) % std::ssize(bytes), bytesOf(dtype));
  }
  return array;
}

Array loadInline(mlir::DenseElementsAttr elements, DType dtype, ArrayRef<int64_t> shape) {
  return elements.isSplat() || dtype == DType::Bool
             ? copyInline(elements, dtype, shape)
             : Array::borrow(dtype, shape, elements.getRawData().data(), nullptr);
}

} // namespace

int64_t elementOf(mlir::Type type) {
  if (type.isIndex())
    return elementNamed("si64");
  if (type.isSignlessInteger() && !type.isInteger(1))
    return elementNamed(tenon::format("s{0}", type));
  return elementNamed(tenon::format("{0}", type));
}

WeightLoader::WeightLoader(Source &source, StringRef path, const ReadOptions &options,
                           const llvm::StringMap<StringRef> &resources)
    : source(source), resources(resources), files(path, options.dataDirectory),
      parameters(options.parameters), fakesWeights(options.fakesWeights) {}

WeightAttr WeightLoader::add(const Declaration &declared,
                             function_ref<Array(DType, ArrayRef<int64_t>)> make) {
  Sizes shape = declared.sizes.value_or(Sizes());
  std::optional<DType> part = partOfElement(declared.element);
  if (part)
    shape.push_back(2);
  std::optional<DType> dtype = part ? part : dtypeNumbered(declared.element);
  return WeightAttr::get(dtype ? source.weights.add(make(*dtype, shape)) : -1,
                         ValueTensorType::get(source.module->getContext(), declared));
}

WeightAttr WeightLoader::load(mlir::ElementsAttr elements) {
  if (WeightAttr known = loaded.lookup(elements))
    return known;
  mlir::ShapedType type = elements.getShapedType();
  check(type.hasStaticShape(), "the shape of a constant must be given in full");
  WeightAttr weight = add(
      {elementOf(type.getElementType()), Sizes(type.getShape())},
      [&](DType dtype, ArrayRef<int64_t> shape) { return loadElements(elements, dtype, shape); });
  // Weights that have lost their names look alike, but are not the same.
  auto resource = dyn_cast<mlir::DenseResourceElementsAttr>(elements);
  if (!resource || resource.getRawHandle().getKey() != elided)
    loaded[elements] = weight;
  return weight;
}

WeightAttr WeightLoader::loadGlobal(mlir::Attribute value, const Declaration &declared) {
  if (isa_and_nonnull<mlir::IntegerAttr, mlir::FloatAttr>(value))
    value = mlir::DenseElementsAttr::get(
        mlir::RankedTensorType::get({}, cast<mlir::TypedAttr>(value).getType()), value);
  return add(declared, [&](DType dtype, ArrayRef<int64_t> shape) {
    if (!value || iree::isUninitialized(value))
      return allocate(dtype, shape);
    if (std::optional<iree::ParameterName> name = iree::parameterNamedBy(value))
      return loadParameter(*name, declared, dtype, shape);
    auto elements = dyn_cast<mlir::ElementsAttr>(value);
    check(elements != nullptr, "its initial value {0} is not supported", value);
    mlir::ShapedType type = elements.getShapedType();
    StringRef element = nameOfElement(elementOf(type.getElementType()));
    check(declared.sizes == Sizes(type.getShape()) &&
              element.ltrim("su") == nameOfElement(declared.element).ltrim("su"),
          "its initial value is a {0}, which is not its type", type);
    // MLIR stores equal elements once, and weights that share their bytes count as tied.
    if (auto dense = dyn_cast<mlir::DenseElementsAttr>(elements))
      return copyInline(dense, dtype, shape);
    return loadElements(elements, dtype, shape);
  });
}

mlir::StringAttr WeightLoader::nameOf(mlir::ElementsAttr elements) {
  auto resource = dyn_cast<mlir::DenseResourceElementsAttr>(elements);
  if (!resource && (elements.isSplat() || elements.size() <= longestList))
    return nullptr;
  if (!resource)
    return mlir::StringAttr::get(elements.getContext(),
                                 tenon::format("literal{0}", literalCount++));
  StringRef key = resource.getRawHandle().getKey();
  if (auto external = source.module.get()->getAttrOfType<mlir::DictionaryAttr>(weightsAttribute))
    if (auto fields = external.getAs<mlir::DictionaryAttr>(key))
      return fields.getAs<mlir::StringAttr>("name");
  return mlir::StringAttr::get(elements.getContext(), key);
}

Array WeightLoader::loadElements(mlir::ElementsAttr elements, DType dtype,
                                 ArrayRef<int64_t> shape) {
  if (auto dense = dyn_cast<mlir::DenseElementsAttr>(elements))
    return loadInline(dense, dtype, shape);
  auto resource = dyn_cast<mlir::DenseResourceElementsAttr>(elements);
  check(resource != nullptr, "a constant must be written as dense or dense_resource");
  return withCleanBooleans(loadResource(resource, dtype, shape));
}

Array WeightLoader::loadParameter(const iree::ParameterName &name, const Declaration &declared,
                                  DType dtype, ArrayRef<int64_t> shape) {
  if (std::optional<Array> found = parameters.find(name, declared, dtype, shape))
    return withCleanBooleans(*found);
  check(fakesWeights,
        "its value is the external parameter '{0}' of the scope '{1}'. Give the .safetensors or "
        ".irpa file with --parameters {1}{2}FILE, or pass --fake-weights to compile with stand-ins",
        name.key, name.scope, name.scope.empty() ? "" : "=");
  return invent(dtype, shape);
}

Array WeightLoader::loadResource(mlir::DenseResourceElementsAttr elements, DType dtype,
                                 ArrayRef<int64_t> shape) {
  StringRef name = elements.getRawHandle().getKey();
  if (const mlir::AsmResourceBlob *blob = elements.getRawHandle().getBlob()) {
    checkSize(blob->getData().size(), dtype, shape);
    return Array::borrow(dtype, shape, blob->getData().data(), nullptr);
  }
  if (auto digits = resources.find(name); digits != resources.end())
    return decodeHex(digits->second, dtype, shape);
  if (auto external = source.module.get()->getAttrOfType<mlir::DictionaryAttr>(weightsAttribute))
    if (mlir::Attribute entry = external.get(name))
      return loadExternal(entry, dtype, shape);
  check(fakesWeights,
        "its weight dense_resource<{0}> has no data: the file's weights were elided or stripped. "
        "Export it again with them, or pass --fake-weights to compile with stand-ins",
        name);
  return invent(dtype, shape);
}

Array WeightLoader::loadExternal(mlir::Attribute entry, DType dtype, ArrayRef<int64_t> shape) {
  auto fields = dyn_cast<mlir::DictionaryAttr>(entry);
  auto location = fields ? fields.getAs<mlir::StringAttr>("file") : nullptr;
  auto offset = fields ? fields.getAs<mlir::IntegerAttr>("offset") : nullptr;
  check(location && offset, "an entry of {0} must have a file and an offset", weightsAttribute);
  const MappedFile &file = files.open(location);
  uint64_t start = offset.getValue().getLimitedValue();
  check(start <= file.bytes.size() &&
            std::cmp_less_equal(countOf(shape), (file.bytes.size() - start) / bytesOf(dtype)),
        "its external data file '{0}' is incomplete: it has {1} bytes, and {2}{3} starts at {4}",
        location.getValue(), file.bytes.size(), dtype, bracketed(shape), start);
  return Array::borrow(dtype, shape, file.bytes.data() + start, file.owner);
}

Array WeightLoader::invent(DType dtype, ArrayRef<int64_t> shape) {
  // Wide integers stay 0, which is a valid index. Bytes may be a mask, which must not hide all.
  Array array = allocate(dtype, shape);
  if (bytesOf(dtype) == 1)
    std::fill_n(array.mutableData(), array.bytes(), 1);
  if (!isFloat(dtype) || array.count() == 0)
    return array;
  // A vector may be a variance, and so is positive. A matrix keeps its input's magnitude.
  bool isVector = shape.size() < 2;
  double scale = isVector ? 1 : std::sqrt(3.0 * shape.front() / array.count());
  for (int64_t index : llvm::seq(array.count())) {
    double unit = static_cast<double>(random()) / std::mt19937::max();
    array.setReal(index, isVector ? 0.5 + unit / 2 : (2 * unit - 1) * scale);
  }
  return array;
}

} // namespace tenon::torch
