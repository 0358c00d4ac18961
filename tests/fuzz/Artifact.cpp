/// Fuzzes all that loading does before it hands the code, which is trusted, to the system.

#include "Failure.h"
#include "Fuzzer.h"
#include "Model.h"
#include "tenon/Format.h"

#include <cstring>

using namespace tenon;

/// Without right checksums, no change would get as far as the manifest.
static void mendChecksums(std::string &bytes) {
  layout::Header header;
  if (bytes.size() < sizeof(header))
    return;
  std::memcpy(&header, bytes.data(), sizeof(header));
  auto checksumOf = [&](layout::Section section) {
    return layout::checksumOf(
        std::string_view(bytes).substr(std::min(section.offset, bytes.size()), section.size));
  };
  header.manifestChecksum = checksumOf(header.manifest);
  header.objectChecksum = checksumOf(header.object);
  header.headerChecksum = layout::checksumOf(header);
  std::memcpy(bytes.data(), &header, sizeof(header));
  if (uint64_t end = header.weights.offset + header.weights.size;
      end >= sizeof(header) && end <= bytes.size() - sizeof(uint64_t)) {
    uint64_t checksum = checksumOf(header.weights);
    std::memcpy(&bytes[end], &checksum, sizeof(checksum));
  }
}

/// The input is the start of a file: the header and the manifest are all that is parsed.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::string bytes(fuzz::textOf(data, size));
  if (size % 16 != 0)
    bytes.resize(layout::weightAlignment + 4096);
  mendChecksums(bytes);
  try {
    auto file = runtime::ArtifactFile::copy(bytes);
    // Code for another machine is not loaded, and all else is.
    if (runtime::chooseCode(runtime::Manifest::parse(file.manifest)).obstacle.empty())
      return 0;
    TenonLoadOptions options;
    tenonLoadOptionsInit(&options);
    options.threads = 1;
    options.allowForeign = true;
    runtime::Model model(std::move(file), options, nullptr);
  } catch (const runtime::Failure &) {
    return 0;
  }
  return 0;
}
