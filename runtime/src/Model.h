#pragma once

#include "ArtifactFile.h"
#include "Block.h"
#include "Host.h"
#include "LoadedCode.h"
#include "Manifest.h"
#include "Signature.h"
#include "ThreadPool.h"

namespace tenon::runtime {

/// A loaded artifact. Nothing in it changes after loading.
struct Model {
  /// The code is that of `linked`, or else that in `source`.
  Model(ArtifactFile source, const TenonLoadOptions &options, const TenonLinkedModel *linked);

  const void *weights() const;

  ArtifactFile file;
  Manifest manifest;
  CodeChoice choice;
  Signature signature;
  LoadedCode code;
  Block copiedWeights;
  std::shared_ptr<ThreadPool> pool;
};

} // namespace tenon::runtime
