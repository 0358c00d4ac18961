#include "Failure.h"
#include "OutputMemory.h"
#include "Session.h"

#include <algorithm>
#include <cstddef>
#include <cstring>

using namespace tenon::runtime;

struct TenonModel {
  std::shared_ptr<const Model> loaded;
};

struct TenonSession {
  Session session;
};

namespace {

/// The one status that needs no memory of its own, and is never freed.
TenonStatus outOfMemory{TENON_OUT_OF_MEMORY, "out of memory"};

/// Turns whatever `action` throws into a status.
TenonStatus *attempt(auto action) noexcept try {
  try {
    action();
    return nullptr;
  } catch (Failure &failure) {
    return new TenonStatus(std::move(failure));
  } catch (const std::bad_alloc &) {
    return &outOfMemory;
  } catch (const std::exception &error) {
    return new TenonStatus{TENON_INTERNAL, error.what()};
  }
} catch (const std::bad_alloc &) {
  return &outOfMemory;
}

void require(bool holds, const char *rule) {
  if (!holds)
    fail(TENON_MISUSE, rule);
}

// These must have no tail padding: a field added there later would not change `size`.
static_assert(offsetof(TenonLoadOptions, mapWeights) + sizeof(int64_t) == sizeof(TenonLoadOptions));
static_assert(offsetof(TenonLimits, bytes) + sizeof(int64_t) == sizeof(TenonLimits));

/// A `size` above this means that the caller did not initialise the struct.
constexpr int64_t mostOptionBytes = 4096;

/// The caller may have been built against a header with fewer fields, or with more.
template <typename Options> Options completed(const Options *given, const char *initialiser) {
  Options options{};
  options.size = sizeof(Options);
  if (!given)
    return options;
  if (given->size <= 0 || given->size > mostOptionBytes || given->size % sizeof(int64_t))
    fail(TENON_MISUSE, "the options must be set up by ", initialiser);
  std::string_view bytes(reinterpret_cast<const char *>(given), given->size);
  if (bytes.find_first_not_of('\0', sizeof(Options)) != std::string_view::npos)
    fail(TENON_UNSUPPORTED, "an option is set that Tenon ", tenonVersion(),
         " does not know; update its runtime");
  std::memcpy(&options, given, std::min(bytes.size(), sizeof(Options)));
  return options;
}

/// `open` gives the file's bytes. Error messages refer to it as `name`.
TenonModel *load(std::string_view name, auto open, const TenonLoadOptions *given,
                 const TenonLinkedModel *linked = nullptr) try {
  TenonLoadOptions options = completed(given, "tenonLoadOptionsInit");
  std::shared_ptr<ThreadPool> pool = poolOf(options.threads);
  options.threads = pool->threads();
  return new TenonModel{std::make_shared<const Model>(open(options, *pool), options, linked)};
} catch (const Failure &failure) {
  fail(failure.code, "cannot load ", name, ": ", failure.message);
}

void run(TenonSession *session, int64_t entry, const TenonTensor *inputs, int64_t inputCount,
         const TenonBuffer *buffers, TenonTensor *outputs, int64_t outputCount) {
  require(session, "tenonSessionRun needs a session");
  require(inputCount == 0 || (inputCount > 0 && inputs), "tenonSessionRun was given no inputs");
  require(outputCount == 0 || (outputCount > 0 && outputs),
          "tenonSessionRun was given no room for outputs");
  session->session.run(entry, std::span(inputs, inputCount), std::span(outputs, outputCount),
                       std::span(buffers, buffers ? outputCount : 0));
}

const TenonPort *portAt(const std::vector<TenonPort> &ports, int64_t index) {
  return index >= 0 && index < std::ssize(ports) ? &ports[index] : nullptr;
}

/// `itemAt` takes `arguments` and an index, and gives null past the last item.
int64_t findByName(const char *name, auto itemAt, auto... arguments) {
  for (int64_t index = 0; const auto *item = itemAt(arguments..., index); ++index)
    if (name && std::strcmp(item->name, name) == 0)
      return index;
  return -1;
}

const Signature &firstEntryOf(const TenonModel *model) {
  return model->loaded->entries.front().signature;
}

TenonStatus *withState(TenonSession *session, auto use) {
  return attempt([&] {
    require(session, "only a session has state, and none was given");
    session->session.withState(use);
  });
}

} // namespace

const char *tenonVersion() { return TENON_VERSION; }

int64_t tenonUsableCpus() { return usableCpuCount(); }

int64_t tenonUsableMemory() { return usableMemory(); }

TenonStatusCode tenonStatusCode(const TenonStatus *status) {
  return status ? status->code : TENON_OK;
}

const char *tenonStatusMessage(const TenonStatus *status) {
  return status ? status->message.c_str() : "";
}

void tenonStatusFree(TenonStatus *status) {
  if (status != &outOfMemory)
    delete status;
}

void tenonOutputFree(void *data) { freeOutput(data); }

TenonStatus *tenonModelLoad(const char *path, const TenonLoadOptions *options, TenonModel **model) {
  return attempt([&] {
    require(path && model, "tenonModelLoad needs a path and a place for the model");
    *model = nullptr;
    auto open = [&](const TenonLoadOptions &chosen, ThreadPool &pool) {
      return chosen.mapWeights && !chosen.copyWeights
                 ? ArtifactFile::map(path, chosen.verifyWeights)
                 : ArtifactFile::read(path, pool);
    };
    *model = load(join("'", path, "'"), open, options);
  });
}

TenonStatus *tenonModelLoadBytes(const void *bytes, int64_t size, const TenonLoadOptions *options,
                                 TenonModel **model) {
  return attempt([&] {
    require(bytes && size >= 0 && model,
            "tenonModelLoadBytes needs bytes, their number and a place for the model");
    *model = nullptr;
    std::string_view view(static_cast<const char *>(bytes), size);
    auto open = [&](const TenonLoadOptions &chosen, ThreadPool &) {
      return chosen.borrowBytes && !chosen.copyWeights ? ArtifactFile::borrow(view)
                                                       : ArtifactFile::copy(view);
    };
    *model = load("the model in memory", open, options);
  });
}

TenonStatus *tenonModelLoadLinked(const TenonLinkedModel *linked, const TenonLoadOptions *options,
                                  TenonModel **model) {
  return attempt([&] {
    require(linked && model, "tenonModelLoadLinked needs a linked model and a place for the model");
    *model = nullptr;
    std::string_view view(linked->bytes, linked->size);
    auto open = [&](const TenonLoadOptions &chosen, ThreadPool &) {
      return chosen.copyWeights ? ArtifactFile::copy(view) : ArtifactFile::borrow(view);
    };
    *model = load("the linked model", open, options, linked);
  });
}

void tenonModelDestroy(TenonModel *model) { delete model; }

int64_t tenonModelInputCount(const TenonModel *model) {
  return std::ssize(firstEntryOf(model).inputs.ports);
}

int64_t tenonModelOutputCount(const TenonModel *model) {
  return std::ssize(firstEntryOf(model).outputs.ports);
}

const TenonPort *tenonModelInput(const TenonModel *model, int64_t index) {
  return tenonModelEntryInput(model, 0, index);
}

const TenonPort *tenonModelOutput(const TenonModel *model, int64_t index) {
  return tenonModelEntryOutput(model, 0, index);
}

bool tenonModelHasState(const TenonModel *model) { return tenonModelStateCount(model) > 0; }

int64_t tenonModelStateCount(const TenonModel *model) {
  return std::ssize(model->loaded->statePorts.ports);
}

const TenonPort *tenonModelState(const TenonModel *model, int64_t index) {
  return portAt(model->loaded->statePorts.ports, index);
}

int64_t tenonModelEntryCount(const TenonModel *model) { return std::ssize(model->loaded->entries); }

const TenonEntryPoint *tenonModelEntry(const TenonModel *model, int64_t entry) {
  bool exists = entry >= 0 && entry < tenonModelEntryCount(model);
  return exists ? &model->loaded->entries[entry].description : nullptr;
}

const TenonPort *tenonModelEntryInput(const TenonModel *model, int64_t entry, int64_t index) {
  if (!tenonModelEntry(model, entry))
    return nullptr;
  return portAt(model->loaded->entries[entry].signature.inputs.ports, index);
}

const TenonPort *tenonModelEntryOutput(const TenonModel *model, int64_t entry, int64_t index) {
  if (!tenonModelEntry(model, entry))
    return nullptr;
  return portAt(model->loaded->entries[entry].signature.outputs.ports, index);
}

const TenonStateUse *tenonModelEntryState(const TenonModel *model, int64_t entry, int64_t index) {
  if (!tenonModelEntry(model, entry))
    return nullptr;
  const std::vector<TenonStateUse> &uses = model->loaded->entries[entry].signature.stateUses;
  return index >= 0 && index < std::ssize(uses) ? &uses[index] : nullptr;
}

int64_t tenonModelFindInput(const TenonModel *model, const char *name) {
  return tenonModelFindEntryInput(model, 0, name);
}

int64_t tenonModelFindOutput(const TenonModel *model, const char *name) {
  return tenonModelFindEntryOutput(model, 0, name);
}

int64_t tenonModelFindState(const TenonModel *model, const char *name) {
  return findByName(name, tenonModelState, model);
}

int64_t tenonModelFindEntry(const TenonModel *model, const char *name) {
  return findByName(name, tenonModelEntry, model);
}

int64_t tenonModelFindEntryInput(const TenonModel *model, int64_t entry, const char *name) {
  return findByName(name, tenonModelEntryInput, model, entry);
}

int64_t tenonModelFindEntryOutput(const TenonModel *model, int64_t entry, const char *name) {
  return findByName(name, tenonModelEntryOutput, model, entry);
}

int64_t tenonModelThreads(const TenonModel *model) { return model->loaded->pool->threads(); }

const char *tenonModelTarget(const TenonModel *model) {
  const auto &[position, obstacle] = model->loaded->choice;
  return obstacle.empty() ? model->loaded->manifest.codes[position].cpu.c_str() : nullptr;
}

const char *tenonModelSummary(const TenonModel *model) {
  return firstEntryOf(model).entry.summary.c_str();
}

const void *tenonModelBytes(const TenonModel *model, int64_t *size) {
  *size = std::ssize(model->loaded->file.bytes);
  return model->loaded->file.bytes.data();
}

TenonStatus *tenonSessionCreate(const TenonModel *model, TenonSession **session) {
  return attempt([&] {
    require(model && session, "tenonSessionCreate needs a model and a place for the session");
    *session = nullptr;
    if (const std::string &obstacle = model->loaded->choice.obstacle; !obstacle.empty())
      fail(TENON_UNSUPPORTED, "cannot run the model: ", obstacle);
    *session = new TenonSession{Session(model->loaded)};
  });
}

void tenonSessionDestroy(TenonSession *session) { delete session; }

TenonStatus *tenonSessionRun(TenonSession *session, const TenonTensor *inputs, int64_t inputCount,
                             TenonTensor *outputs, int64_t outputCount) {
  return tenonSessionRunEntry(session, 0, inputs, inputCount, outputs, outputCount);
}

TenonStatus *tenonSessionRunEntry(TenonSession *session, int64_t entry, const TenonTensor *inputs,
                                  int64_t inputCount, TenonTensor *outputs, int64_t outputCount) {
  return attempt([&] { run(session, entry, inputs, inputCount, nullptr, outputs, outputCount); });
}

TenonStatus *tenonSessionRunInto(TenonSession *session, int64_t entry, const TenonTensor *inputs,
                                 int64_t inputCount, const TenonBuffer *buffers,
                                 TenonTensor *outputs, int64_t outputCount) {
  return attempt([&] {
    require(outputCount == 0 || buffers, "tenonSessionRunInto was given no buffers");
    run(session, entry, inputs, inputCount, buffers, outputs, outputCount);
  });
}

TenonStatus *tenonSessionResetState(TenonSession *session) {
  return withState(session, [](State &state) { state.reset(); });
}

int64_t tenonSessionStateLength(const TenonSession *session) {
  return session->session.stateLength();
}

TenonStatus *tenonSessionTruncateState(TenonSession *session, int64_t length) {
  return withState(session, [&](State &state) { state.truncate(length); });
}

TenonStatus *tenonSessionReorderState(TenonSession *session, const int64_t *rows, int64_t count) {
  return withState(session, [&](State &state) {
    require(count == 0 || (count > 0 && rows), "tenonSessionReorderState was given no rows");
    state.reorder(std::span(rows, count));
  });
}

TenonStatus *tenonSessionAddRow(TenonSession *session, TenonSession *source, int64_t row) {
  return withState(session, [&](State &state) {
    require(source && source != session, "tenonSessionAddRow needs another session");
    source->session.withState([&](const State &other) { state.addRow(other, row); });
  });
}

TenonStatus *tenonSessionKeepLast(TenonSession *session, int64_t length) {
  return withState(session, [&](State &state) { state.keepLast(length); });
}

TenonStatus *tenonSessionGetState(TenonSession *session, int64_t index, TenonTensor *value) {
  return withState(session, [&](State &state) {
    require(value && state.has(index), "tenonSessionGetState needs a state's index and a place");
    *value = state.get(index);
  });
}

TenonStatus *tenonSessionSetState(TenonSession *session, int64_t index, const TenonTensor *value) {
  return withState(session, [&](State &state) {
    require(value && state.has(index), "tenonSessionSetState needs a state's index and a value");
    state.set(index, *value);
  });
}

TenonStatus *tenonSessionSeed(TenonSession *session, uint64_t seed, uint64_t calls) {
  return attempt([&] {
    require(session, "tenonSessionSeed needs a session");
    session->session.setDraws({seed, calls});
  });
}

void tenonSessionSetCancelled(TenonSession *session, bool cancelled) {
  session->session.setCancelled(cancelled);
}

TenonStatus *tenonSessionSetLimits(TenonSession *session, const TenonLimits *limits) {
  return attempt([&] {
    require(session && limits, "tenonSessionSetLimits needs a session and limits");
    TenonLimits known = completed(limits, "tenonLimitsInit");
    require(known.seconds >= 0 && known.bytes >= 0, "a limit must be positive, or 0");
    session->session.setLimits(known);
  });
}

void tenonSessionAllowUnaligned(TenonSession *session, bool allowed) {
  session->session.allowUnaligned(allowed);
}

void tenonSessionSetProfiling(TenonSession *session, bool profiling) {
  session->session.setProfiling(profiling);
}

const TenonEvent *tenonSessionEvents(const TenonSession *session, int64_t *count) {
  *count = std::ssize(session->session.events());
  return session->session.events().data();
}

TenonStatus *tenonSessionSimulateThreads(TenonSession *session, int64_t threads) {
  return attempt([&] {
    require(session, "tenonSessionSimulateThreads needs a session");
    session->session.simulateThreads(threads);
  });
}

const TenonPiece *tenonSessionPieces(const TenonSession *session, int64_t *count) {
  *count = std::ssize(session->session.pieces());
  return session->session.pieces().data();
}
