#include "Manifest.h"

#include "Failure.h"
#include "tenon/Format.h"

#include <charconv>
#include <protozero/pbf_reader.hpp>

namespace tenon::runtime {
namespace {

using layout::ConventionField;
using layout::ManifestField;
using layout::PortField;
using layout::SizeField;
using layout::VariantField;
using protozero::pbf_wire_type;

constexpr uint32_t bytesField(auto field) {
  return protozero::tag_and_type(layout::tag(field), pbf_wire_type::length_delimited);
}

constexpr uint32_t numberField(auto field) {
  return protozero::tag_and_type(layout::tag(field), pbf_wire_type::varint);
}

Manifest::Size parseSize(protozero::pbf_reader reader) {
  Manifest::Size size;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
    case numberField(SizeField::Factor):
      size.factor = reader.get_int64();
      break;
    case numberField(SizeField::Input):
      size.input = reader.get_uint64();
      break;
    case numberField(SizeField::Axis):
      size.axis = reader.get_uint64();
      break;
    default:
      reader.skip();
    }
  }
  return size;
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
      port.isState = true;
      break;
    case numberField(PortField::State):
      port.isState = port.isCarried = reader.get_bool();
      break;
    case bytesField(PortField::Start):
      port.start.push_back(parseSize(reader.get_message()));
      break;
    case numberField(PortField::AppendAxis):
      port.appendAxis = reader.get_int64();
      break;
    case numberField(PortField::Slides):
      port.slides = reader.get_bool();
      break;
    case numberField(PortField::InPlace):
      port.isInPlace = reader.get_bool();
      break;
    case numberField(PortField::Unchanged):
      port.isUnchanged = reader.get_bool();
      break;
    case numberField(PortField::Random):
      port.isRandom = reader.get_bool();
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

Manifest::Convention parseConvention(protozero::pbf_reader reader) {
  Manifest::Convention convention;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
    case bytesField(ConventionField::Nesting):
      convention.nesting = reader.get_string();
      break;
    case bytesField(ConventionField::Generation):
      convention.generation = reader.get_string();
      break;
    case numberField(ConventionField::PadsOnRight):
      convention.padsOnRight = reader.get_bool();
      break;
    case numberField(ConventionField::FollowsTorchSeed):
      convention.followsTorchSeed = reader.get_bool();
      break;
    default:
      reader.skip();
    }
  }
  return convention;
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

/// Returns whether the field at `reader` is one of an entry's.
bool parseField(protozero::pbf_reader &reader, Manifest::Entry &entry) {
  switch (reader.tag_and_type()) {
  case bytesField(ManifestField::Name):
    entry.name = reader.get_string();
    return true;
  case bytesField(ManifestField::Input):
    entry.arguments.push_back(parsePort(reader.get_message()));
    return true;
  case bytesField(ManifestField::Output):
    entry.results.push_back(parsePort(reader.get_message()));
    return true;
  case bytesField(ManifestField::Summary):
    entry.summary = reader.get_string();
    return true;
  case bytesField(ManifestField::Convention):
    entry.convention = parseConvention(reader.get_message());
    return true;
  default:
    return false;
  }
}

Manifest::Entry parseEntry(protozero::pbf_reader reader) {
  Manifest::Entry entry;
  while (reader.next())
    if (!parseField(reader, entry))
      reader.skip();
  return entry;
}

void completeArgument(Manifest::Port &port, const Manifest::Entry &entry) {
  if (port.isRandom) {
    requireSound(port.dtype == TENON_U32 && port.shape == std::vector<std::string>{"3"},
                 "the state of random numbers has another type");
    port.isState = false;
  } else if (port.initialOffset) {
    port.start.clear();
    for (const std::string &dim : port.shape) {
      const char *end = dim.c_str() + dim.size();
      requireSound(std::from_chars(dim.c_str(), end, port.start.emplace_back().factor).ptr == end,
                   "the state has no constant shape");
    }
  }
  if (port.appendAxis)
    requireSound(port.isState && *port.appendAxis >= 0 && *port.appendAxis < std::ssize(port.shape),
                 "a buffer lacks its axis");
  else if (port.isState)
    requireSound(port.start.size() == port.shape.size(), "the state has no first shape");
  for (const Manifest::Size &size : port.start)
    requireSound(size.input ? size.factor > 0 && *size.input < entry.arguments.size() &&
                                  !entry.arguments[*size.input].isState &&
                                  !entry.arguments[*size.input].isRandom &&
                                  size.axis < entry.arguments[*size.input].shape.size()
                            : size.factor >= 0,
                 "the state starts at a size that no input has");
}

void completeResult(Manifest::Port &port, const Manifest::Entry &entry) {
  if (port.writes) {
    requireSound(*port.writes < entry.arguments.size(), "a result is written to no input");
    port.name = entry.arguments[*port.writes].name;
    port.isState = entry.arguments[*port.writes].isState;
    port.isRandom = entry.arguments[*port.writes].isRandom;
  }
  requireSound(!port.isInPlace || port.isRandom || (port.writes && port.isState),
               "only state is written in place");
}

} // namespace

void requireSound(bool holds, const char *fault) {
  if (!holds)
    fail(TENON_BAD_ARTIFACT, "its manifest is damaged (", fault, ")");
}

Manifest Manifest::parse(std::string_view bytes) try {
  Manifest manifest;
  manifest.entries.emplace_back();
  for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
    if (parseField(reader, manifest.entries.front()))
      continue;
    switch (reader.tag_and_type()) {
    case bytesField(ManifestField::Entry):
      manifest.entries.push_back(parseEntry(reader.get_message()));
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
    default:
      reader.skip();
    }
  }
  for (Entry &entry : manifest.entries) {
    for (Port &port : entry.arguments)
      completeArgument(port, entry);
    for (Port &port : entry.results)
      completeResult(port, entry);
  }
  return manifest;
} catch (const protozero::exception &error) {
  fail(TENON_BAD_ARTIFACT, "its manifest is damaged (", error.what(), ")");
}

} // namespace tenon::runtime
