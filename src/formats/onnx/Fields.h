#pragma once

#include "support/Error.h"

#include <protozero/pbf_reader.hpp>

namespace tenon::onnx {

/// The fields of one protobuf message. Unlike protozero, it checks the wire type of each.
class Fields {
public:
  explicit Fields(StringRef message) : reader(message.data(), message.size()) {}

  /// Moves to the next field, past the present one if that was not read.
  bool next() {
    if (unread)
      reader.skip();
    unread = reader.next();
    field = reader.tag();
    return unread;
  }
  uint32_t number() const { return field; }

  int64_t integer() { return take(Wire::varint).get_int64(); }
  StringRef bytes() {
    protozero::data_view view = take(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  /// Adds the values of a repeated field, packed or not.
  template <typename List> void addIntegers(List &list) {
    if (reader.wire_type() == Wire::varint)
      return list.push_back(integer());
    for (int64_t value : take(Wire::length_delimited).get_packed_int64())
      list.push_back(value);
  }
  void addFloats(std::vector<float> &list) {
    if (reader.wire_type() == Wire::fixed32)
      return list.push_back(take(Wire::fixed32).get_float());
    llvm::append_range(list, take(Wire::length_delimited).get_packed_float());
  }
  void addDoubles(std::vector<double> &list) {
    if (reader.wire_type() == Wire::fixed64)
      return list.push_back(take(Wire::fixed64).get_double());
    llvm::append_range(list, take(Wire::length_delimited).get_packed_double());
  }
  bool isPacked() const { return reader.wire_type() == Wire::length_delimited; }

private:
  using Wire = protozero::pbf_wire_type;

  protozero::pbf_reader &take(Wire wire) {
    if (reader.wire_type() != wire)
      throw protozero::unknown_pbf_wire_type_exception();
    unread = false;
    return reader;
  }

  protozero::pbf_reader reader;
  uint32_t field = 0;
  bool unread = false;
};

} // namespace tenon::onnx
