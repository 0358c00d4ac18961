#include "debug/Encoding.h"

#include "driver/Summary.h"
#include "support/MappedFile.h"
#include "support/OutputFile.h"

namespace tenon {

json::Value toJSON(const NamedDeclaration &declaration) {
  json::Object type{{"dtype", nullptr}, {"shape", nullptr}};
  if (std::optional<DType> dtype = dtypeNumbered(declaration.element))
    type["dtype"] = nameOf(*dtype);
  if (declaration.sizes) {
    json::Array shape;
    for (auto [axis, size] : llvm::enumerate(*declaration.sizes))
      shape.push_back(size >= 0 ? json::Value(size) : asJsonText(declaration.dimNames[axis]));
    type["shape"] = std::move(shape);
  }
  return type;
}

bool fromJSON(const json::Value &value, NamedDeclaration &declaration, json::Path) {
  std::optional<DType> dtype = dtypeNamed(fieldOf<std::string>(value, "dtype"));
  const json::Array *shape = value.getAsObject()->getArray("shape");
  if (!dtype || !shape)
    return false;
  declaration.element = static_cast<int64_t>(*dtype);
  Sizes &sizes = declaration.sizes.emplace();
  for (const json::Value &dim : *shape) {
    sizes.push_back(dim.getAsInteger().value_or(-1));
    declaration.dimNames.emplace_back(dim.getAsString().value_or(""));
  }
  return true;
}

json::Value storeArray(const Array &array, const std::string &file) {
  OutputFile output(file);
  output.write({array.data(), static_cast<size_t>(array.bytes())});
  output.finish();
  return json::Object{
      {"dtype", nameOf(array.dtype())}, {"shape", json::Array(array.shape())}, {"file", file}};
}

bool fromJSON(const json::Value &value, Array &array, json::Path) {
  std::optional<DType> dtype = dtypeNamed(fieldOf<std::string>(value, "dtype"));
  auto shape = fieldOf<std::vector<int64_t>>(value, "shape");
  MappedFile file = MappedFile::open(fieldOf<std::string>(value, "file"));
  if (!dtype || std::ssize(file.bytes) != countOf(shape) * bytesOf(*dtype))
    return false;
  array = Array::borrow(*dtype, shape, file.bytes.data(), file.owner);
  return true;
}

} // namespace tenon
