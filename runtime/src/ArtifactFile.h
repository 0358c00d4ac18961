#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

namespace tenon::runtime {

/// The bytes of a `.tenon` file whose header, manifest and code are known to be whole.
class ArtifactFile {
public:
  /// A small one is copied, so that it may then be overwritten.
  static ArtifactFile map(const char *path);
  static ArtifactFile copy(std::string_view bytes);
  /// `bytes` must outlive the result.
  static ArtifactFile borrow(std::string_view bytes);

  /// Whether the weights take only a few milliseconds to read.
  bool isSmall() const { return weights.size() <= size_t{16} << 20; }
  /// Reads all weights, and fails unless they are as written.
  void verifyWeights() const;
  /// Gives up the resident pages of a mapped file. They come back if they are read again.
  void evict() const;

  std::string_view bytes, manifest, object, weights;

private:
  ArtifactFile(std::string_view bytes, std::shared_ptr<void> owner, bool isMapped);

  uint64_t weightsChecksum() const;

  std::shared_ptr<void> owner;
  bool isMapped;
};

} // namespace tenon::runtime
