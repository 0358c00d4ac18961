#include "Model.h"

#include "Failure.h"

#include <algorithm>
#include <cstring>
#include <system_error>

namespace tenon::runtime {
namespace {

/// More is surely a mistake, and kernels size their scratch memory by the number of threads.
constexpr int64_t mostThreads = 4096;

LoadedCode loadCode(const Model &model, bool allowForeign, const TenonLinkedModel *linked) {
  const auto &[position, obstacle] = model.choice;
  if (!obstacle.empty() && !allowForeign)
    fail(TENON_UNSUPPORTED, obstacle);
  if (!obstacle.empty())
    return {};
  if (linked)
    return {*linked, static_cast<int64_t>(position)};
  return LoadedCode(position == 0 ? model.file.object : model.manifest.codes[position].object);
}

Block copyWeights(const ArtifactFile &file) {
  // Only a block of this size starts on a page boundary, as compiled code expects.
  int64_t pages = (std::ssize(file.weights) + hugePageBytes - 1) / hugePageBytes;
  Block copy(std::max<int64_t>(pages, 1) * hugePageBytes);
  if (!copy)
    fail(TENON_OUT_OF_MEMORY, "there is no memory to copy ", file.weights.size(),
         " bytes of weights");
  // In steps, so that the weights are never resident twice.
  constexpr size_t step = 16 * hugePageBytes;
  for (size_t offset = 0; offset < file.weights.size(); offset += step) {
    std::string_view part = file.weights.substr(offset, step);
    std::memcpy(copy.data() + offset, part.data(), part.size());
    file.evict();
  }
  return copy;
}

std::shared_ptr<ThreadPool> poolOf(int64_t threads) try {
  if (threads < 0 || threads > mostThreads)
    fail(TENON_MISUSE, "threads must be from 1 to ", mostThreads, ", or 0 for all CPUs, and is ",
         threads);
  return ThreadPool::shared(threads ? threads : usableCpuCount());
} catch (const std::system_error &error) {
  fail(TENON_OUT_OF_MEMORY, "cannot start its threads: ", error.what());
}

} // namespace

EntryPoint::EntryPoint(const Manifest::Entry &entry, const StateTable &state, TenonEntry function)
    : signature(entry, state), function(function),
      description{entry.name.c_str(), std::ssize(signature.inputs.ports),
                  std::ssize(signature.outputs.ports), entry.summary.c_str()} {}

Model::Model(ArtifactFile source, const TenonLoadOptions &options, const TenonLinkedModel *linked)
    : file(std::move(source)), manifest(Manifest::parse(file.manifest)),
      choice(chooseCode(manifest)), state(manifest), statePorts(state),
      code(loadCode(*this, options.allowForeign, linked)), pool(poolOf(options.threads)) {
  for (const Manifest::Entry &entry : manifest.entries)
    entries.emplace_back(entry, state,
                         choice.obstacle.empty() ? code.findEntry(entries.size()) : nullptr);
  // Large weights stay untouched until a call needs them.
  if (options.verifyWeights || file.isSmall())
    file.verifyWeights();
  if (options.copyWeights)
    copiedWeights = copyWeights(file);
}

const void *Model::weights() const {
  return copiedWeights ? static_cast<const void *>(copiedWeights.data()) : file.weights.data();
}

} // namespace tenon::runtime
