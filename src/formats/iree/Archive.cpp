/// The layout is that of IREE's `schemas/parameter_archive.h`: a chain of headers, each with a
/// segment of entries, one of names and metadata, and one of data. Fields are packed.

#include "formats/iree/Archive.h"

#include "formats/Safetensors.h"
#include "support/Error.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Endian.h"

namespace tenon::iree {
namespace {

using llvm::support::ulittle16_t;
using llvm::support::ulittle32_t;
using llvm::support::ulittle64_t;

struct Range {
  ulittle64_t offset, length;
};

struct Header {
  ulittle32_t magic;
  ulittle16_t majorVersion, minorVersion;
  ulittle64_t size, next, flags, entryCount;
  Range entries, metadata, storage;
};

struct Entry {
  enum : uint8_t { Skipped, Splat, Data };
  ulittle64_t size;
  ulittle32_t type;
  ulittle64_t flags;
  Range name, metadata;
  ulittle64_t alignment;
};

struct SplatFields {
  ulittle64_t length;
  char pattern[16];
  uint8_t patternLength;
};

constexpr uint64_t entryAlignment = 16;

StringRef partOf(StringRef bytes, uint64_t offset, uint64_t length) {
  check(offset <= bytes.size() && length <= bytes.size() - offset, "it is damaged, or was cut off");
  return bytes.substr(offset, length);
}

StringRef partOf(StringRef bytes, Range range) { return partOf(bytes, range.offset, range.length); }

template <typename Fields> const Fields &fieldsAt(StringRef bytes, uint64_t offset = 0) {
  static_assert(alignof(Fields) == 1);
  return *reinterpret_cast<const Fields *>(partOf(bytes, offset, sizeof(Fields)).data());
}

/// The torch dialect's spelling of a dtype such as `float32`. Empty for a rare one.
std::string elementOf(StringRef dtype) {
  if (dtype.consume_front("int"))
    return ("si" + dtype).str();
  if (dtype.consume_front("uint"))
    return ("ui" + dtype).str();
  return llvm::StringSwitch<std::string>(dtype)
      .Case("bool", "i1")
      .Case("bfloat16", "bf16")
      .Case("float16", "f16")
      .Case("float32", "f32")
      .Case("float64", "f64")
      .Case("float8_e4m3fn", "f8E4M3FN")
      .Case("float8_e4m3fnuz", "f8E4M3FNUZ")
      .Case("float8_e5m2", "f8E5M2")
      .Case("float8_e5m2fnuz", "f8E5M2FNUZ")
      .Default("");
}

/// An archive has no types, but iree-turbine notes them in its metadata.
void addType(StoredTensor &tensor, StringRef metadata) {
  std::optional<llvm::json::Value> notes =
      metadata.consume_front("PYTORCH:") ? parseShallowJson(metadata) : std::nullopt;
  if (!notes)
    return;
  std::string dtype;
  std::vector<int64_t> shape;
  llvm::json::Path::Root root;
  if (llvm::json::ObjectMapper fields(*notes, root);
      fields && fields.map("dtype", dtype) && fields.map("shape", shape)) {
    tensor.element = elementOf(dtype);
    tensor.shape.emplace(shape.begin(), shape.end());
  }
}

void readEntries(StringRef archive, const Header &header, StoredTensors &tensors) {
  StringRef entries = partOf(archive, header.entries), notes = partOf(archive, header.metadata);
  for (uint64_t left = header.entryCount; left > 0; --left) {
    const auto &entry = fieldsAt<Entry>(entries);
    StringRef fields = partOf(entries, sizeof(Entry), entry.size - sizeof(Entry));
    entries = entries.substr(llvm::alignTo(entry.size, entryAlignment));
    if (entry.type == Entry::Skipped)
      continue;
    StringRef name = partOf(notes, entry.name);
    StoredTensor &tensor = tensors[name] = {};
    if (entry.type == Entry::Splat) {
      const auto &splat = fieldsAt<SplatFields>(fields);
      tensor.bytes = partOf({splat.pattern, sizeof(splat.pattern)}, 0, splat.patternLength);
      tensor.size = splat.length;
      check(!tensor.bytes.empty(), "its entry '{0}' is damaged", name);
    } else {
      check(entry.type == Entry::Data,
            "its entry '{0}' lies in another file, which is not supported", name);
      tensor.bytes = partOf(partOf(archive, header.storage), fieldsAt<Range>(fields));
      tensor.size = tensor.bytes.size();
    }
    addType(tensor, partOf(notes, entry.metadata));
  }
}

} // namespace

bool isArchive(StringRef bytes) { return bytes.starts_with("IRPA"); }

StoredTensors readArchive(StringRef bytes) {
  StoredTensors tensors;
  for (;;) {
    const auto &header = fieldsAt<Header>(bytes);
    check(isArchive(bytes), "it is damaged");
    check(header.majorVersion == 0, "it is an archive of version {0}, and Tenon reads version 0",
          uint16_t{header.majorVersion});
    readEntries(bytes, header, tensors);
    if (header.next == 0)
      return tensors;
    bytes = bytes.substr(header.next);
  }
}

} // namespace tenon::iree
