#include "artifact/Artifact.h"

#include "support/Error.h"
#include "support/MappedFile.h"
#include "support/OutputFile.h"
#include "support/Reporter.h"
#include "tenon/Format.h"
#include "tenon/abi.h"

#include "llvm/Support/MathExtras.h"

#include <protozero/pbf_writer.hpp>

namespace tenon {
namespace {

using layout::ConventionField;
using layout::ManifestField;
using layout::PortField;
using layout::SizeField;
using layout::tag;
using layout::VariantField;

std::string encode(const StartSize &size) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  writer.add_int64(tag(SizeField::Factor), size.factor);
  if (size.input) {
    writer.add_uint64(tag(SizeField::Input), *size.input);
    writer.add_uint64(tag(SizeField::Axis), size.axis);
  }
  return bytes;
}

std::string encode(const Port &port) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  writer.add_string(tag(PortField::Name), port.name);
  writer.add_uint32(tag(PortField::DType), static_cast<uint32_t>(port.dtype));
  for (const std::string &dim : port.shape)
    writer.add_string(tag(PortField::Dim), dim);
  if (port.writes)
    writer.add_uint64(tag(PortField::Writes), *port.writes);
  if (port.initialOffset)
    writer.add_uint64(tag(PortField::InitialOffset), *port.initialOffset);
  for (const StartSize &size : port.start)
    writer.add_message(tag(PortField::Start), encode(size));
  if (port.appendAxis)
    writer.add_int64(tag(PortField::AppendAxis), *port.appendAxis);
  for (auto [field, isSet] : {std::pair(PortField::State, port.isCarried),
                              {PortField::InPlace, port.isInPlace},
                              {PortField::Unchanged, port.isUnchanged},
                              {PortField::Random, port.isRandom},
                              {PortField::Slides, port.slides}})
    if (isSet)
      writer.add_bool(tag(field), true);
  return bytes;
}

std::string encode(const Variant &variant) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  writer.add_string(tag(VariantField::Cpu), variant.cpu);
  for (const std::string &feature : variant.features)
    writer.add_string(tag(VariantField::Feature), feature);
  writer.add_bytes(tag(VariantField::Object), variant.object);
  return bytes;
}

std::string encode(const Convention &convention) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  writer.add_string(tag(ConventionField::Nesting), convention.nesting);
  writer.add_string(tag(ConventionField::Generation), convention.generation);
  writer.add_bool(tag(ConventionField::PadsOnRight), convention.padsOnRight);
  writer.add_bool(tag(ConventionField::FollowsTorchSeed), convention.followsTorchSeed);
  return bytes;
}

std::string encode(const EntryPoint &entry) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const Port &port : entry.inputs)
    writer.add_message(tag(ManifestField::Input), encode(port));
  for (const Port &port : entry.outputs)
    writer.add_message(tag(ManifestField::Output), encode(port));
  writer.add_string(tag(ManifestField::Summary), entry.summary);
  writer.add_string(tag(ManifestField::Name), entry.name);
  writer.add_message(tag(ManifestField::Convention), encode(entry.convention));
  return bytes;
}

EntryPoint firstEntryOf(const Artifact &artifact) {
  return {artifact.name, artifact.inputs, artifact.outputs, artifact.summary, artifact.convention};
}

std::string manifestOf(const Artifact &artifact) {
  std::string bytes = encode(firstEntryOf(artifact));
  protozero::pbf_writer writer(bytes);
  for (const EntryPoint &entry : artifact.furtherEntries)
    writer.add_message(tag(ManifestField::Entry), encode(entry));
  writer.add_string(tag(ManifestField::Triple), artifact.triple);
  writer.add_string(tag(ManifestField::Cpu), artifact.cpu);
  for (const std::string &feature : artifact.features)
    writer.add_string(tag(ManifestField::Feature), feature);
  for (const Variant &variant : artifact.variants)
    writer.add_message(tag(ManifestField::Variant), encode(variant));
  return bytes;
}

/// A runtime of version 2 would give every session the same random numbers, and would look for the
/// convention and the kinds of state in the summary.
uint32_t formatVersionOf(const EntryPoint &entry) {
  auto isState = [](const Port &port) {
    return port.initialOffset || port.isCarried || port.isRandom;
  };
  bool hasState = llvm::any_of(entry.inputs, isState) || llvm::any_of(entry.outputs, isState);
  return hasState || entry.convention != Convention() ? 3 : 1;
}

/// Code that slides a window calls `slideState`, code that overwrites state calls `saveState`, and
/// code that appends calls `extendState`.
uint32_t abiVersionOf(const EntryPoint &entry) {
  if (llvm::any_of(entry.inputs, std::mem_fn(&Port::slides)))
    return 4;
  if (llvm::any_of(entry.inputs, std::mem_fn(&Port::overwrites)))
    return 3;
  uint32_t version = 1;
  for (const Port &port : entry.outputs) {
    if (port.isInPlace && !port.isUnchanged && port.writes &&
        !entry.inputs[*port.writes].appendAxis)
      return 3;
    if (port.isCarried || port.isInPlace)
      version = 2;
  }
  return version;
}

/// The lowest version that describes all entry points. Having several needs version 2.
uint32_t lowestVersion(const Artifact &artifact, uint32_t (*versionOf)(const EntryPoint &)) {
  uint32_t version = versionOf(firstEntryOf(artifact));
  for (const EntryPoint &entry : artifact.furtherEntries)
    version = std::max({version, 2U, versionOf(entry)});
  return version;
}

layout::Header headerOf(const Artifact &artifact, const std::string &manifest) {
  layout::Header header{layout::magic,
                        lowestVersion(artifact, formatVersionOf),
                        lowestVersion(artifact, abiVersionOf),
                        {TENON_VERSION}};
  header.manifest = {sizeof(header), manifest.size()};
  header.object = {sizeof(header) + manifest.size(), artifact.object.size()};
  header.weights = {
      llvm::alignTo(header.object.offset + header.object.size, layout::weightAlignment),
      static_cast<uint64_t>(artifact.weightBytes)};
  header.manifestChecksum = layout::checksumOf(manifest);
  header.objectChecksum = layout::checksumOf(artifact.object);
  header.headerChecksum = layout::checksumOf(header);
  return header;
}

template <typename T> StringRef rawBytesOf(const T &value) {
  return {reinterpret_cast<const char *>(&value), sizeof(T)};
}

void writeWeights(const Artifact &artifact, OutputFile &file, Reporter &reporter) {
  XXH3_state_t checksum;
  XXH3_INITSTATE(&checksum);
  XXH3_64bits_reset(&checksum);
  int64_t position = 0;
  auto append = [&](StringRef bytes) {
    XXH3_64bits_update(&checksum, bytes.data(), bytes.size());
    file.write(bytes);
    position += std::ssize(bytes);
  };
  auto padTo = [&](int64_t offset) {
    if (offset < position)
      fail<InternalError>("a weight ends at {0}, beyond its room up to {1}", position, offset);
    append(std::string(offset - position, '\0'));
  };

  for (auto [index, weight] : llvm::enumerate(artifact.weights)) {
    reporter.progress("writing weights", index, std::ssize(artifact.weights));
    padTo(weight.offset);
    Array array = weight.compute();
    append(StringRef(array.data(), array.bytes()));
    MappedFile::noteRead(array.bytes());
  }
  padTo(artifact.weightBytes);
  file.write(rawBytesOf(XXH3_64bits_digest(&checksum)));
}

} // namespace

int64_t sizeOfFile(const Artifact &artifact) {
  layout::Section weights = headerOf(artifact, manifestOf(artifact)).weights;
  return static_cast<int64_t>(weights.offset + weights.size + sizeof(uint64_t));
}

void writeArtifact(const Artifact &artifact, OutputFile &file, Reporter &reporter) {
  std::string manifest = manifestOf(artifact);
  layout::Header header = headerOf(artifact, manifest);
  file.write(rawBytesOf(header));
  file.write(manifest);
  file.write(artifact.object);
  file.write(std::string(header.weights.offset - header.object.offset - header.object.size, '\0'));
  writeWeights(artifact, file, reporter);
}

void writeArtifact(const Artifact &artifact, StringRef path, Reporter &reporter) {
  OutputFile file(path);
  writeArtifact(artifact, file, reporter);
  file.finish();
}

} // namespace tenon
