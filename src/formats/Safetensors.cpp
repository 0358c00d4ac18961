/// A file is the length of its header, the header in JSON, and the tensors without gaps.

#include "formats/Safetensors.h"

#include "formats/ElementType.h"
#include "support/Error.h"
#include "support/MappedFile.h"

#include "llvm/Support/Endian.h"
#include "llvm/Support/JSON.h"

namespace tenon {
namespace {

namespace json = llvm::json;

constexpr size_t lengthBytes = sizeof(uint64_t);
/// IREE maps a tensor that is aligned so, and copies any other.
constexpr int64_t alignment = 64;
constexpr size_t chunkBytes = 1 << 24;
/// The JSON parser recurses, and a header has three levels.
constexpr int64_t deepestHeader = 16;

/// The format's name for each element type, and the torch dialect's.
constexpr std::pair<llvm::StringLiteral, llvm::StringLiteral> elements[] = {
    {"BOOL", "i1"},
    {"U8", "ui8"},
    {"I8", "si8"},
    {"U16", "ui16"},
    {"I16", "si16"},
    {"U32", "ui32"},
    {"I32", "si32"},
    {"U64", "ui64"},
    {"I64", "si64"},
    {"F16", "f16"},
    {"BF16", "bf16"},
    {"F32", "f32"},
    {"F64", "f64"},
    {"C64", "complex<f32>"},
    {"F8_E4M3", "f8E4M3FN"},
    {"F8_E5M2", "f8E5M2"},
    {"F8_E8M0", "f8E8M0FNU"},
    {"F8_E4M3FNUZ", "f8E4M3FNUZ"},
    {"F8_E5M2FNUZ", "f8E5M2FNUZ"}};

StringRef spellingOf(DType dtype) {
  for (auto [spelling, element] : elements)
    if (element == nameOfElement(static_cast<int64_t>(dtype)))
      return spelling;
  return "U8";
}

StoredTensor readEntry(StringRef name, const json::Value &entry, StringRef data) {
  std::string dtype;
  std::vector<int64_t> shape;
  std::vector<uint64_t> range;
  json::Path::Root root;
  json::ObjectMapper fields(entry, root);
  check(fields && fields.map("dtype", dtype) && fields.map("shape", shape) &&
            fields.map("data_offsets", range) && range.size() == 2 && range[0] <= range[1],
        "its entry '{0}' is damaged", name);
  check(range[1] <= data.size(), "it ends before the end of '{0}'; was it cut off?", name);
  const auto *known = llvm::find_if(elements, [&](const auto &row) { return row.first == dtype; });
  return {data.slice(range[0], range[1]), range[1] - range[0],
          known == std::end(elements) ? dtype : known->second.str(),
          Sizes(shape.begin(), shape.end())};
}

} // namespace

std::optional<json::Value> parseShallowJson(StringRef text) {
  int64_t depth = 0;
  bool isInString = false;
  for (size_t place = 0; place < text.size(); ++place) {
    char letter = text[place];
    if (letter == '\\')
      ++place;
    else if (letter == '"')
      isInString = !isInString;
    else if (!isInString && (letter == '[' || letter == '{') && ++depth > deepestHeader)
      return std::nullopt;
    else if (!isInString && (letter == ']' || letter == '}'))
      --depth;
  }
  return llvm::expectedToOptional(json::parse(text));
}

bool isSafetensors(StringRef bytes) { return bytes.substr(lengthBytes).starts_with("{"); }

StoredTensors readSafetensors(StringRef bytes) {
  uint64_t length = llvm::support::endian::read64le(bytes.data());
  bytes = bytes.drop_front(lengthBytes);
  check(length <= bytes.size(), "it ends in its header; was it cut off?");
  std::optional<json::Value> header = parseShallowJson(bytes.take_front(length));
  const json::Object *entries = header ? header->getAsObject() : nullptr;
  if (!entries)
    fail("its header is damaged");
  StoredTensors tensors;
  for (const auto &[name, entry] : *entries)
    if (StringRef(name) != safetensorsMetadata)
      tensors[name] = readEntry(name, entry, bytes.drop_front(length));
  return tensors;
}

std::string spelledInSafetensors(StringRef name) {
  return StringRef(format("{0}", json::Value(name))).drop_front().drop_back().str();
}

void writeSafetensors(ArrayRef<std::pair<std::string, Array>> tensors, OutputFile &file) {
  // No padding is allowed, so those come first whose size keeps the next one aligned.
  auto ordered = llvm::to_vector_of<std::pair<StringRef, Array>, 0>(tensors);
  llvm::sort(ordered, [](const auto &a, const auto &b) {
    return std::pair(llvm::MinAlign(b.second.bytes(), alignment), a.first) <
           std::pair(llvm::MinAlign(a.second.bytes(), alignment), b.first);
  });

  std::string header(lengthBytes, '\0');
  llvm::raw_string_ostream stream(header);
  json::OStream out(stream);
  out.object([&] {
    int64_t end = 0;
    for (const auto &[name, array] : ordered) {
      int64_t start = std::exchange(end, end + array.bytes());
      out.attribute(name, json::Object{{"dtype", spellingOf(array.dtype())},
                                       {"shape", json::Array(array.shape())},
                                       {"data_offsets", json::Array{start, end}}});
    }
  });
  header.resize(llvm::alignTo(header.size(), alignment), ' ');
  llvm::support::endian::write64le(header.data(), header.size() - lengthBytes);
  file.write(header);

  for (const Array &array : llvm::make_second_range(ordered))
    for (StringRef rest(array.data(), array.bytes()); !rest.empty();
         rest = rest.substr(chunkBytes)) {
      StringRef chunk = rest.take_front(chunkBytes);
      file.write(chunk);
      MappedFile::noteRead(std::ssize(chunk));
    }
}

} // namespace tenon
