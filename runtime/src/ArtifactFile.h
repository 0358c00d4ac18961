#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

namespace tenon::runtime {

class ThreadPool;

/// The bytes of a `.tenon` file, with its checksums compared. Only `map` can skip the weights'.
class ArtifactFile {
public:
  /// Into private memory, so that nothing that later happens to the file matters.
  static ArtifactFile read(const char *path, ThreadPool &pool);
  /// Shares the file's pages. A small one is copied all the same.
  static ArtifactFile map(const char *path, bool verifiesWeights);
  static ArtifactFile copy(std::string_view bytes);
  /// `bytes` must outlive the result.
  static ArtifactFile borrow(std::string_view bytes);

  std::string_view bytes, manifest, object, weights;

private:
  ArtifactFile(std::string_view bytes, std::shared_ptr<void> owner);

  uint64_t storedChecksum() const;
  /// Fails unless that is the checksum that the weights were written with.
  void compareWeights(uint64_t checksum) const;

  std::shared_ptr<void> owner;
};

} // namespace tenon::runtime
