#pragma once

#include "ArtifactFile.h"
#include "Block.h"
#include "Host.h"
#include "LoadedCode.h"
#include "Manifest.h"
#include "Signature.h"
#include "ThreadPool.h"

namespace tenon::runtime {

struct EntryPoint {
  EntryPoint(const Manifest::Entry &entry, const StateTable &state, TenonEntry function);

  Signature signature;
  TenonEntry function;
  TenonConvention convention{};
  TenonEntryPoint description;
};

/// More is surely a mistake, and kernels size their scratch memory by the number of threads.
constexpr int64_t mostThreads = 4096;

/// For `TenonLoadOptions::threads`.
std::shared_ptr<ThreadPool> poolOf(int64_t threads);

/// A loaded artifact. Nothing in it changes after loading.
struct Model {
  /// The code is that of `linked`, or else that in `source`.
  Model(ArtifactFile source, const TenonLoadOptions &options, const TenonLinkedModel *linked);

  const void *weights() const { return file.weights.data(); }

  ArtifactFile file;
  Manifest manifest;
  CodeChoice choice;
  StateTable state;
  PortList statePorts;
  LoadedCode code;
  std::deque<EntryPoint> entries;
  std::shared_ptr<ThreadPool> pool;
};

} // namespace tenon::runtime
