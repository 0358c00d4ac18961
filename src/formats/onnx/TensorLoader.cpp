#include "formats/onnx/TensorLoader.h"

#include "formats/onnx/Fields.h"

#include "llvm/ADT/StringExtras.h"

namespace tenon::onnx {
namespace {

/// How many bytes a file needs for the elements of `tensor`.
int64_t storedBytes(const TensorProto &tensor, DType dtype) {
  int64_t count = countOf(tensor.sizes);
  return bitsOf(dtype) < 8 ? (count * bitsOf(dtype) + 7) / 8 : count * bytesOf(dtype);
}

/// Gives each element of a stream of bits, lowest first, a byte of its own.
Array unpack(const TensorProto &tensor, DType dtype, ArrayRef<uint8_t> bytes) {
  Array array = Array::zeros(dtype, tensor.sizes);
  int64_t bits = bitsOf(dtype);
  for (int64_t index : llvm::seq(array.count())) {
    int64_t first = index * bits;
    unsigned pair = bytes[first / 8] | bytes[(first + bits - 1) / 8] << 8;
    array.set<uint8_t>(index, pair >> first % 8 & ((1 << bits) - 1));
  }
  return array;
}

/// An array over `bytes`, which are laid out as `raw_data` is.
Array fromBytes(const TensorProto &tensor, DType dtype, StringRef bytes,
                const std::shared_ptr<const void> &owner) {
  int64_t needed = storedBytes(tensor, dtype);
  if (std::ssize(bytes) != needed)
    fail("it has {0} bytes of data, and {1}{2} needs {3}", bytes.size(), dtype,
         bracketed(tensor.sizes), needed);
  if (bitsOf(dtype) < 8)
    return unpack(tensor, dtype, llvm::arrayRefFromStringRef(bytes));
  Array array = Array::borrow(dtype, tensor.sizes, bytes.data(), owner);
  if (dtype != DType::Bool || llvm::all_of(bytes, [](uint8_t byte) { return byte <= 1; }))
    return array;
  Array flags = Array::zeros(dtype, tensor.sizes);
  for (int64_t index : llvm::seq(flags.count()))
    flags.setInteger(index, array.integer(index));
  return flags;
}

template <typename T> Array fromList(const TensorProto &tensor, DType dtype, std::vector<T> list) {
  auto owner = std::make_shared<std::vector<T>>(std::move(list));
  StringRef bytes(reinterpret_cast<const char *>(owner->data()), owner->size() * sizeof(T));
  return fromBytes(tensor, dtype, bytes, owner);
}

} // namespace

TensorLoader::TensorLoader(MappedFile model, StringRef path, StringRef dataDirectory)
    : model(std::move(model)), externalFiles(path, dataDirectory) {}

Array TensorLoader::loadMessage(const TensorProto &tensor) const {
  return Array::borrow(DType::U8, std::ssize(tensor.message), tensor.message.data(), model.owner);
}

Array TensorLoader::load(const TensorProto &tensor, DType dtype) {
  checkRank(tensor.sizes.size());
  if (!tensor.sparseParts.empty())
    return loadSparse(tensor, dtype);
  if (tensor.isExternal)
    return loadExternal(tensor, dtype);
  if (tensor.raw && !tensor.raw->empty())
    return fromBytes(tensor, dtype, *tensor.raw, model.owner);
  try {
    return loadTypedFields(tensor, dtype);
  } catch (const protozero::exception &) {
    fail("its data is corrupt");
  }
}

Array TensorLoader::loadTypedFields(const TensorProto &tensor, DType dtype) const {
  enum : uint8_t { FloatData = 4, Int32Data = 5, Int64Data = 7, DoubleData = 10, UInt64Data = 11 };
  std::vector<float> floats;
  std::vector<double> doubles;
  std::vector<int64_t> integers;
  for (Fields fields(tensor.message); fields.next();) {
    uint32_t number = fields.number();
    if (number == Int32Data || number == Int64Data || number == UInt64Data) {
      fields.addIntegers(integers);
    } else if (number == FloatData || number == DoubleData) {
      check(dtype == (number == FloatData ? DType::F32 : DType::F64),
            "its data is in the field of another type than {0}", dtype);
      // Packed floats have the layout of raw data.
      if (Fields whole = fields; whole.isPacked())
        if (StringRef bytes = whole.bytes(); std::ssize(bytes) == storedBytes(tensor, dtype))
          return fromBytes(tensor, dtype, bytes, model.owner);
      number == FloatData ? fields.addFloats(floats) : fields.addDoubles(doubles);
    }
  }
  if (dtype == DType::F32)
    return fromList(tensor, dtype, std::move(floats));
  if (dtype == DType::F64)
    return fromList(tensor, dtype, std::move(doubles));
  // Each integer holds the bits of one element, or a byte of the 4- and 2-bit ones.
  if (bitsOf(dtype) == 6) {
    check(std::ssize(integers) == countOf(tensor.sizes), "it has {0} elements for the shape {1}",
          integers.size(), bracketed(tensor.sizes));
    return Array::ofIntegers(dtype, tensor.sizes, integers);
  }
  std::vector<char> bytes(integers.size() * bytesOf(dtype));
  for (auto [index, value] : llvm::enumerate(integers))
    std::memcpy(&bytes[index * bytesOf(dtype)], &value, bytesOf(dtype));
  return fromList(tensor, dtype, std::move(bytes));
}

Array TensorLoader::loadSparse(const TensorProto &tensor, DType dtype) {
  check(tensor.sparseParts[1].element == static_cast<int64_t>(DType::I64),
        "the indices of a sparse tensor must be i64");
  Array values = load(tensor.sparseParts[0], dtype);
  Array indices = load(tensor.sparseParts[1], DType::I64);
  check(countOf(tensor.sizes) <= mostImpliedElements,
        "a sparse tensor of the shape {0} is above the limit of {1} elements",
        bracketed(tensor.sizes), mostImpliedElements);
  Array dense = Array::zeros(dtype, tensor.sizes);
  // An index is one number in row-major order, or one number for each axis.
  Sizes extents = indices.rank() == 1 ? Sizes{dense.count()} : tensor.sizes;
  int64_t width = std::ssize(extents);
  check(indices.count() == values.count() * width, "its {0} values have indices of the shape {1}",
        values.count(), bracketed(indices.shape()));
  int64_t size = bytesOf(dtype);
  for (int64_t entry : llvm::seq(values.count())) {
    int64_t position = 0;
    for (int64_t axis : llvm::seq(width)) {
      int64_t index = indices.integer(entry * width + axis);
      check(index >= 0 && index < extents[axis], "the index {0} is out of range", index);
      position = position * extents[axis] + index;
    }
    std::memcpy(dense.mutableData() + position * size, values.data() + entry * size, size);
  }
  return dense;
}

Array TensorLoader::loadExternal(const TensorProto &tensor, DType dtype) {
  StringRef location, checksum;
  uint64_t offset = 0;
  uint64_t length = 0;
  for (auto [key, value] : tensor.externalData) {
    if (key == "location")
      location = value;
    else if (key == "checksum")
      checksum = value;
    else if (key == "offset" || key == "length")
      check(!value.getAsInteger(10, key == "offset" ? offset : length),
            "the {0} of its external data, '{1}', is not a number", key, value);
  }
  if (length == 0)
    length = storedBytes(tensor, dtype);
  const MappedFile &file = externalFiles.open(location);
  check(offset <= file.bytes.size() && length <= file.bytes.size() - offset,
        "its external data file '{0}' is incomplete: it has {1} bytes, and the tensor takes {2} "
        "from byte {3}",
        location, file.bytes.size(), length, offset);
  // The specification asks for SHA-1, which has 40 digits. No other kind can be compared.
  if (checksum.size() == 40)
    externalFiles.verify(location, file.bytes.substr(offset, length), checksum);
  return fromBytes(tensor, dtype, file.bytes.substr(offset, length), file.owner);
}

} // namespace tenon::onnx
