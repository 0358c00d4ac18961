#include "Model.h"

#include "Failure.h"

#include <system_error>

namespace tenon::runtime {
namespace {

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

} // namespace

std::shared_ptr<ThreadPool> poolOf(int64_t threads) try {
  if (threads < 0 || threads > mostThreads)
    fail(TENON_MISUSE, "threads must be from 1 to ", mostThreads, ", or 0 for all cores, and is ",
         threads);
  Topology topology = Topology::ofProcess();
  return ThreadPool::shared(topology, threads ? threads : topology.defaultThreads());
} catch (const std::system_error &error) {
  fail(TENON_OUT_OF_MEMORY, "cannot start its threads: ", error.what(),
       "; the process lacks memory, or may have no more threads");
}

EntryPoint::EntryPoint(const Manifest::Entry &entry, const StateTable &state, TenonEntry function)
    : signature(entry, state), function(function),
      description{entry.name.c_str(), std::ssize(signature.inputs.ports),
                  std::ssize(signature.outputs.ports), entry.summary.c_str()} {
  description.drawsRandomNumbers = signature.randomArgument.has_value();
  if (const auto &stored = entry.convention) {
    convention = {stored->nesting.c_str(), stored->generation.c_str(), stored->padsOnRight,
                  stored->followsTorchSeed};
    description.convention = &convention;
  }
}

Model::Model(ArtifactFile source, const TenonLoadOptions &options, const TenonLinkedModel *linked)
    : file(std::move(source)), manifest(Manifest::parse(file.manifest)),
      choice(chooseCode(manifest)), state(manifest), statePorts(state),
      code(loadCode(*this, options.allowForeign, linked)), pool(poolOf(options.threads)) {
  for (const Manifest::Entry &entry : manifest.entries)
    entries.emplace_back(entry, state,
                         choice.obstacle.empty() ? code.findEntry(entries.size()) : nullptr);
}

} // namespace tenon::runtime
