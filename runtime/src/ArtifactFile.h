#pragma once

#include <memory>
#include <string_view>

namespace tenon::runtime {

/// The bytes of a `.tenon` file whose header, manifest and code are known to be whole.
class ArtifactFile {
public:
  static ArtifactFile map(const char *path);
  static ArtifactFile copy(std::string_view bytes);
  /// `bytes` must outlive the result.
  static ArtifactFile borrow(std::string_view bytes);

  /// Reads all weights, and fails unless they are as written.
  void verifyWeights() const;
  /// Gives up the resident pages of a mapped file. They come back if they are read again.
  void evict() const;

  std::string_view bytes, manifest, object, weights;

private:
  ArtifactFile(std::string_view bytes, std::shared_ptr<void> owner, bool isMapped);

  std::shared_ptr<void> owner;
  bool isMapped;
};

} // namespace tenon::runtime
