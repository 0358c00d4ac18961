/// Fuzzes the ONNX reader and the rules. Most changes keep the file a valid protobuf message, or
/// they would never get past the decoder.

#include "Fuzzer.h"

#include <optional>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <vector>

using namespace tenon::fuzz;

namespace {

struct Field {
  uint32_t tag;
  protozero::pbf_wire_type type;
  uint64_t number = 0;
  std::string bytes;
};

/// Empty unless `bytes` are a message.
std::vector<Field> fieldsOf(std::string_view bytes) try {
  std::vector<Field> fields;
  for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
    Field &field = fields.emplace_back(Field{reader.tag(), reader.wire_type()});
    if (field.type == protozero::pbf_wire_type::length_delimited)
      field.bytes = reader.get_string();
    else if (field.type == protozero::pbf_wire_type::varint)
      field.number = reader.get_uint64();
    else if (field.type == protozero::pbf_wire_type::fixed32)
      field.number = reader.get_fixed32();
    else
      return {};
  }
  return fields;
} catch (const protozero::exception &) {
  return {};
}

std::string encode(const std::vector<Field> &fields) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const Field &field : fields) {
    if (field.type == protozero::pbf_wire_type::length_delimited)
      writer.add_string(field.tag, field.bytes);
    else if (field.type == protozero::pbf_wire_type::varint)
      writer.add_uint64(field.tag, field.number);
    else
      writer.add_fixed32(field.tag, field.number);
  }
  return bytes;
}

void changeBytes(std::string &bytes, std::minstd_rand &random) {
  if (int64_t number = edgyNumber(random); !bytes.empty() && bytes.size() % sizeof(number) == 0) {
    std::memcpy(&bytes[random() % (bytes.size() / sizeof(number)) * sizeof(number)], &number,
                sizeof(number));
    return;
  }
  size_t size = bytes.size();
  bytes.resize(size + 16);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t *>(bytes.data()), size, bytes.size()));
}

void changeMessage(std::string &bytes, std::minstd_rand &random) {
  std::vector<Field> fields = fieldsOf(bytes);
  if (fields.empty())
    return changeBytes(bytes, random);
  // Of two, the longer has more to change.
  auto field =
      std::max(fields.begin() + random() % fields.size(), fields.begin() + random() % fields.size(),
               [](auto a, auto b) { return a->bytes.size() < b->bytes.size(); });
  const Field &other = fields[random() % fields.size()];
  if (unsigned choice = random() % 20; choice == 0)
    fields.erase(field);
  else if (choice == 1)
    fields.push_back(Field(*field));
  else if (choice == 2 && other.tag == field->tag)
    *field = Field(other);
  else if (field->type == protozero::pbf_wire_type::length_delimited)
    changeMessage(field->bytes, random);
  else
    field->number = edgyNumber(random);
  bytes = encode(fields);
}

} // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
  std::minstd_rand random(seed);
  if (random() % 10 == 0)
    return LLVMFuzzerMutate(data, size, room);
  std::string bytes(textOf(data, size));
  for (unsigned changes = 1 + random() % 3; changes > 0; --changes)
    changeMessage(bytes, random);
  return replaceInput(bytes, data, size, room);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  // Any other file would go to MLIR's readers.
  if (size == 0 || data[0] != '\x08')
    return -1;
  importModel(textOf(data, size));
  return 0;
}
