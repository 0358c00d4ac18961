/// The layout of a `.tenon` file, for its writer and its reader. docs/artifact.md describes it.

#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace tenon::layout {

static_assert(std::endian::native == std::endian::little, "artifacts are little-endian");

/// As in PNG, the first and last bytes show a file that was copied as text.
constexpr std::array<char, 8> magic = {'\x89', 'T', 'E', 'N', 'O', 'N', '\r', '\n'};

/// Raised only for a change that an older runtime cannot ignore. A file has the lowest version that
/// describes it.
constexpr uint32_t version = 3;

/// The largest page size of the supported systems.
constexpr uint64_t weightAlignment = 65536;

struct Section {
  uint64_t offset;
  uint64_t size;
};

/// The fields up to `producer` stay where they are in every version.
struct Header {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t abiVersion;
  /// The version of Tenon that wrote the file, padded with zeros.
  std::array<char, 16> producer;
  Section manifest;
  Section object;
  /// Their checksum follows them and ends the file, so that it can be written in one pass.
  Section weights;
  uint64_t manifestChecksum;
  uint64_t objectChecksum;
  /// Of all the fields above.
  uint64_t headerChecksum;
};
static_assert(sizeof(Header) == 104);

/// The manifest's protobuf fields. A reader skips those that it does not know.
enum class ManifestField : uint8_t {
  Input = 1,
  Output,
  Triple,
  Cpu,
  Feature,
  Summary,
  Name,
  Entry,
  Variant = 12,
  Convention
};
enum class PortField : uint8_t {
  Name = 1,
  DType,
  Dim,
  Writes,
  InitialOffset,
  State,
  Start,
  AppendAxis,
  InPlace,
  Unchanged,
  Random,
  Slides
};
enum class ConventionField : uint8_t { Nesting = 1, Generation, PadsOnRight, FollowsTorchSeed };
enum class SizeField : uint8_t { Factor = 1, Input, Axis };
enum class VariantField : uint8_t { Cpu = 1, Feature, Object };

template <typename Field> constexpr uint32_t tag(Field field) { return uint32_t(field); }

inline uint64_t checksumOf(std::string_view bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

inline uint64_t checksumOf(const Header &header) {
  return XXH3_64bits(&header, offsetof(Header, headerChecksum));
}

} // namespace tenon::layout
