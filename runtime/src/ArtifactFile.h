#pragma once

#include <memory>
#include <string_view>

namespace tenon::runtime {

/// A mapped `.tenon` file whose header, manifest and code are known to be whole.
class ArtifactFile {
public:
  explicit ArtifactFile(const char *path);

  /// Reads all weights, and fails unless they are as written.
  void verifyWeights() const;
  /// Gives up the resident pages. They come back if they are read again.
  void evict() const;

  std::string_view bytes, manifest, object, weights;

private:
  void map(const char *path);

  std::shared_ptr<void> mapping;
};

} // namespace tenon::runtime
