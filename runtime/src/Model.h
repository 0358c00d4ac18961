#pragma once

#include "ArtifactFile.h"
#include "Block.h"
#include "LoadedCode.h"
#include "Manifest.h"
#include "Signature.h"
#include "ThreadPool.h"

namespace tenon::runtime {

/// A loaded artifact. Nothing in it changes after loading.
struct Model {
  Model(const char *path, const TenonLoadOptions &options);

  const void *weights() const;

  ArtifactFile file;
  Manifest manifest;
  Signature signature;
  LoadedCode code;
  Block copiedWeights;
  std::shared_ptr<ThreadPool> pool;
};

} // namespace tenon::runtime
