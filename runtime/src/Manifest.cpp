#include "Manifest.h"

#include "Failure.h"
#include "tenon/Format.h"

#include <charconv>
#include <protozero/pbf_reader.hpp>

namespace tenon::runtime {
namespace {

using layout::ManifestField;
using layout::PortField;
using layout::VariantField;
using protozero::pbf_wire_type;

constexpr uint32_t bytesField(auto field) {
  return protozero::tag_and_type(layout::tag(field), pbf_wire_type::length_delimited);
}

constexpr uint32_t numberField(auto field) {
  return protozero::tag_and_type(layout::tag(field), pbf_wire_type::varint);
}

Manifest::Port parsePort(protozero::pbf_reader reader) {
  Manifest::Port port;
  uint32_t dtype = 0;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
    case bytesField(PortField::Name):
      port.name = reader.get_string();
      break;
    case numberField(PortField::DType):
      dtype = reader.get_uint32();
      break;
    case bytesField(PortField::Dim):
      port.shape.push_back(reader.get_string());
      break;
    case numberField(PortField::Writes):
      port.writes = reader.get_uint64();
      break;
    case numberField(PortField::InitialOffset):
      port.initialOffset = reader.get_uint64();
      break;
    default:
      reader.skip();
    }
  }
  if (dtype > TENON_F6E3M2 || !tenonDTypeName(TenonDType(dtype)))
    fail(TENON_UNSUPPORTED, "'", port.name, "' has the element type number ", dtype,
         ", which Tenon ", tenonVersion(), " does not know; update Tenon");
  port.dtype = TenonDType(dtype);
  return port;
}

Manifest::Code parseVariant(protozero::pbf_reader reader) {
  Manifest::Code code;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
    case bytesField(VariantField::Cpu):
      code.cpu = reader.get_string();
      break;
    case bytesField(VariantField::Feature):
      code.features.push_back(reader.get_string());
      break;
    case bytesField(VariantField::Object): {
      protozero::data_view object = reader.get_view();
      code.object = {object.data(), object.size()};
      break;
    }
    default:
      reader.skip();
    }
  }
  return code;
}

void requireSound(bool holds, const char *fault) {
  if (!holds)
    fail(TENON_BAD_ARTIFACT, "its manifest is damaged (", fault, ")");
}

void addInput(Manifest &manifest, Manifest::Port port) {
  if (!port.initialOffset) {
    requireSound(manifest.state.empty(), "an input follows the state");
    manifest.inputs.push_back(std::move(port));
    return;
  }
  Manifest::State &state = manifest.state.emplace_back();
  state.initialOffset = *port.initialOffset;
  for (const std::string &dim : port.shape) {
    const char *end = dim.c_str() + dim.size();
    requireSound(std::from_chars(dim.c_str(), end, state.shape.emplace_back()).ptr == end,
                 "the state has no constant shape");
  }
}

void addOutput(Manifest &manifest, Manifest::Port port) {
  if (port.writes) {
    requireSound(*port.writes < manifest.inputs.size() + manifest.state.size(),
                 "a result is written to no input");
    manifest.writes.push_back(*port.writes);
    return;
  }
  requireSound(manifest.writes.empty(), "an output follows the writes");
  manifest.outputs.push_back(std::move(port));
}

} // namespace

Manifest Manifest::parse(std::string_view bytes) try {
  Manifest manifest;
  for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
    switch (reader.tag_and_type()) {
    case bytesField(ManifestField::Input):
      addInput(manifest, parsePort(reader.get_message()));
      break;
    case bytesField(ManifestField::Output):
      addOutput(manifest, parsePort(reader.get_message()));
      break;
    case bytesField(ManifestField::Triple):
      manifest.triple = reader.get_string();
      break;
    case bytesField(ManifestField::Cpu):
      manifest.codes.front().cpu = reader.get_string();
      break;
    case bytesField(ManifestField::Feature):
      manifest.codes.front().features.push_back(reader.get_string());
      break;
    case bytesField(ManifestField::Variant):
      manifest.codes.push_back(parseVariant(reader.get_message()));
      break;
    case bytesField(ManifestField::Summary):
      manifest.summary = reader.get_string();
      break;
    default:
      reader.skip();
    }
  }
  return manifest;
} catch (const protozero::exception &error) {
  fail(TENON_BAD_ARTIFACT, "its manifest is damaged (", error.what(), ")");
}

} // namespace tenon::runtime
