// tenon._runtime: the C API for Python. python/tenon/_runtime.pyi lists what it offers.

#include "Arrays.h"
#include "CallLimits.h"
#include "Interrupt.h"
#include "Limits.h"
#include "tenon/ExternalData.h"

#include <algorithm>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace tenon::python {
namespace {

template <auto destroy> struct Destroy {
  void operator()(auto *handle) const { destroy(handle); }
};
using Status = std::unique_ptr<TenonStatus, Destroy<tenonStatusFree>>;

/// Names come from models, and need not be UTF-8.
nb::object decode(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

/// None if the compiler would refuse the file. Paths are bytes, since they need not be UTF-8.
nb::object findExternalData(const nb::bytes &model, const nb::bytes &directory,
                            const nb::bytes &location) {
  try {
    return nb::bytes(external_data::resolve(model.c_str(), directory.c_str(),
                                            std::string(location.c_str(), location.size()))
                         .c_str());
  } catch (const external_data::Refusal &) {
    return nb::none();
  }
}

[[noreturn]] void raise(const char *kind, nb::handle message) {
  PyErr_SetObject(nb::module_::import_("tenon.errors").attr(kind).ptr(), message.ptr());
  throw nb::python_error();
}

/// Where NumPy refuses the size of an array, says which one it was. `message` takes the name.
auto namingArray(const char *message, const char *name, auto makeArray) try {
  return makeArray();
} catch (const nb::python_error &error) {
  if (!error.matches(PyExc_MemoryError) && !error.matches(PyExc_ValueError))
    throw;
  raise("RunError", nb::str(message).format(decode(name), error.value()));
}

/// `usualKind` names the class for all codes that have none of their own.
void check(Status status, const char *usualKind) {
  if (!status)
    return;
  TenonStatusCode code = tenonStatusCode(status.get());
  raise(code == TENON_BAD_INPUT   ? "InputError"
        : code == TENON_TIMED_OUT ? "DeadlineError"
        : code == TENON_INTERNAL  ? "InternalError"
                                  : usualKind,
        decode(tenonStatusMessage(status.get())));
}

nb::tuple describe(const TenonPort &port) {
  nb::list shape;
  for (int64_t axis = 0; axis < port.rank; ++axis) {
    const TenonDim &dim = port.shape[axis];
    shape.append(dim.size >= 0 ? nb::int_(dim.size) : decode(dim.text));
  }
  return nb::make_tuple(decode(port.name), numpyTypeOf(port.dtype), nb::tuple(shape),
                        port.isWritten);
}

/// `portAt` takes `arguments` and an index, and gives null past the last port.
nb::list describeAll(auto portAt, auto... arguments) {
  nb::list described;
  for (int64_t index = 0; const TenonPort *port = portAt(arguments..., index); ++index)
    described.append(describe(*port));
  return described;
}

const TenonEntryPoint &entryAt(const TenonModel &model, int64_t position) {
  const TenonEntryPoint *entry = tenonModelEntry(&model, position);
  if (!entry)
    throw nb::index_error("the model has no such entry point");
  return *entry;
}

/// Outputs that no array has adopted yet.
struct Outputs : std::vector<TenonTensor> {
  using vector::vector;
  ~Outputs() {
    for (TenonTensor &output : *this)
      tenonOutputFree(output.data);
  }
};

/// The calls that draw one sequence of random numbers: those of a session, or of a model's own
/// sessions. The GIL guards it.
struct Sequence {
  /// From an entry point and the number of earlier calls, gives `tenonSessionSeed`'s two numbers.
  nb::object seeder;
  uint64_t calls = 0;
};

class Session {
public:
  Session(std::shared_ptr<TenonModel> loaded, std::shared_ptr<Sequence> sequence)
      : model(std::move(loaded)), sequence(std::move(sequence)) {
    TenonSession *created = nullptr;
    check(Status(tenonSessionCreate(model.get(), &created)), "RunError");
    session.reset(created);
  }

  /// One that is running belongs to a thread that a fork left behind, and may be half changed.
  ~Session() {
    if (isRunning)
      static_cast<void>(session.release());
  }

  nb::list run(nb::handle values, int64_t position) {
    requireIdle();
    const TenonEntryPoint &entry = entryAt(*model, position);
    isRunning = true;
    std::unique_ptr<bool, void (*)(bool *)> finish(&isRunning, [](bool *flag) { *flag = false; });

    std::vector<nb::object> arrays;
    std::vector<TenonTensor> inputs;
    arrays.reserve(nb::len(values));
    inputs.reserve(arrays.capacity());
    for (nb::handle value : values)
      inputs.push_back(tensorOf(arrays.emplace_back(nb::borrow(value)),
                                tenonModelEntryInput(model.get(), position, std::ssize(inputs))));

    Outputs outputs(entry.outputCount);
    uint64_t call = sequence->calls++;
    if (sequence->seeder) {
      nb::object seed = sequence->seeder(position, call);
      check(Status(tenonSessionSeed(session.get(), nb::cast<uint64_t>(seed[0]),
                                    nb::cast<uint64_t>(seed[1]))),
            "RunError");
    }
    Status status = runInterruptibly(position, inputs, outputs);
    if (status && sequence->calls == call + 1)
      sequence->calls = call;
    check(std::move(status), "RunError");
    nb::list results;
    for (TenonTensor &output : outputs)
      results.append(
          namingArray("NumPy cannot hold output '{}': {}",
                      tenonModelEntryOutput(model.get(), position, std::ssize(results))->name,
                      [&] { return adoptOutput(output); }));
    return results;
  }

  void resetState() { check(Status(tenonSessionResetState(session.get())), "RunError"); }

  int64_t stateLength() const {
    requireIdle();
    return tenonSessionStateLength(session.get());
  }

  void truncateState(int64_t length) {
    check(Status(tenonSessionTruncateState(session.get(), length)), "RunError");
  }

  void reorderState(const nb::list &given) {
    std::vector<int64_t> rows;
    for (nb::handle row : given)
      rows.push_back(nb::cast<int64_t>(row));
    check(Status(tenonSessionReorderState(session.get(), rows.data(), std::ssize(rows))),
          "RunError");
  }

  void addRow(Session &source, int64_t row) {
    check(Status(tenonSessionAddRow(session.get(), source.session.get(), row)), "RunError");
  }

  void keepLast(int64_t length) {
    check(Status(tenonSessionKeepLast(session.get(), length)), "RunError");
  }

  nb::object getState(int64_t index) {
    Outputs copy(1);
    check(Status(tenonSessionGetState(session.get(), index, copy.data())), "RunError");
    return adoptOutput(copy.front());
  }

  void setState(int64_t index, nb::object value) {
    TenonTensor tensor = tensorOf(value, tenonModelState(model.get(), index));
    check(Status(tenonSessionSetState(session.get(), index, &tensor)), "RunError");
  }

  void setProfiling(bool profiling) { tenonSessionSetProfiling(session.get(), profiling); }

  nb::list events() const {
    int64_t count;
    const TenonEvent *first = tenonSessionEvents(session.get(), &count);
    nb::list described;
    for (const TenonEvent &event : std::span(first, count))
      described.append(nb::make_tuple(event.kernel, event.start, event.end));
    return described;
  }

  void simulateThreads(int64_t threads) {
    check(Status(tenonSessionSimulateThreads(session.get(), threads)), "RunError");
  }

  /// For each event, the nanoseconds of its pieces.
  nb::list pieces() const {
    int64_t eventCount, count;
    tenonSessionEvents(session.get(), &eventCount);
    const TenonPiece *next = tenonSessionPieces(session.get(), &count), *end = next + count;
    nb::list described;
    for (int64_t event = 0; event < eventCount; ++event) {
      nb::list times;
      for (; next != end && next->event == event; ++next)
        times.append(next->nanoseconds);
      described.append(times);
    }
    return described;
  }

  void cancel() {
    isCancelled = true;
    tenonSessionSetCancelled(session.get(), true);
  }

  /// Only for a model without state that writes to no input.
  void allowUnaligned(bool allowed) {
    allowsUnaligned = allowed;
    tenonSessionAllowUnaligned(session.get(), allowed);
  }

  bool isRunning = false;

private:
  /// The runtime has this check too, but the outputs' shapes are read after it has returned.
  void requireIdle() const {
    if (isRunning)
      raise("RunError", nb::str("the session is already running a call; give each thread its own "
                                "session, or call the model itself"));
  }

  TenonTensor tensorOf(nb::object &value, const TenonPort *port) {
    if (!port)
      return {}; // The runtime reports the count.
    if (!isArray(value))
      value = nb::module_::import_("tenon.support.arrays")
                  .attr("to_array")(value, decode(port->name), numpyTypeOf(port->dtype));
    TenonTensor tensor =
        namingArray("input '{}' is not contiguous, and cannot be copied: {}", port->name,
                    [&] { return borrowTensor(value, allowsUnaligned); });
    if (!tensor.dtype)
      raise("InputError",
            nb::str("input '{}' must have type {}, but has {}")
                .format(decode(port->name), tenonDTypeName(port->dtype), value.attr("dtype")));
    return tensor;
  }

  Status runInterruptibly(int64_t entry, const std::vector<TenonTensor> &inputs, Outputs &outputs) {
    isCancelled = false;
    while (true) {
      tenonSessionSetCancelled(session.get(), false);
      Status status;
      {
        CallLimits::Applied limits(session.get());
        CancelOnInterrupt watch(session.get());
        nb::gil_scoped_release released;
        status.reset(tenonSessionRunEntry(session.get(), entry, inputs.data(), std::ssize(inputs),
                                          outputs.data(), std::ssize(outputs)));
        if (tenonStatusCode(status.get()) != TENON_CANCELLED || !watch.wasInterrupted())
          return status;
      }
      if (PyErr_CheckSignals() < 0)
        throw nb::python_error();
      // The program's handler chose to go on, so the call starts again.
      if (isCancelled)
        return status;
    }
  }

  std::shared_ptr<TenonModel> model;
  std::shared_ptr<Sequence> sequence;
  std::unique_ptr<TenonSession, Destroy<tenonSessionDestroy>> session;
  bool isCancelled = false;
  bool allowsUnaligned = false;
};

class Model {
public:
  Model(const nb::bytes &path, int64_t threads, bool copyWeights, bool verifyWeights,
        bool allowForeign) {
    TenonLoadOptions options;
    tenonLoadOptionsInit(&options);
    options.threads = threads;
    options.mapWeights = !copyWeights;
    options.verifyWeights = verifyWeights;
    options.allowForeign = allowForeign;
    const char *name = path.c_str();
    TenonModel *loaded = nullptr;
    Status status;
    {
      nb::gil_scoped_release released;
      status.reset(tenonModelLoad(name, &options, &loaded));
    }
    check(std::move(status), "LoadError");
    model.reset(loaded, tenonModelDestroy);
  }

  /// Runs in the first idle session. The GIL guards the choice.
  nb::list run(nb::handle values, int64_t entry) {
    auto idle = std::ranges::find_if(sessions, [](auto &session) { return !session->isRunning; });
    Session &session = idle != sessions.end()
                           ? **idle
                           : *sessions.emplace_back(std::make_unique<Session>(model, sequence));
    session.allowUnaligned(allowsUnaligned);
    return session.run(values, entry);
  }

  nb::list entries() const {
    nb::list described;
    for (int64_t index = 0; const TenonEntryPoint *entry = tenonModelEntry(model.get(), index);
         ++index)
      described.append(nb::make_tuple(decode(entry->name),
                                      describeAll(tenonModelEntryInput, model.get(), index),
                                      describeAll(tenonModelEntryOutput, model.get(), index)));
    return described;
  }

  nb::list state() const { return describeAll(tenonModelState, model.get()); }

  nb::list stateUses(int64_t entry) const {
    nb::list described;
    for (int64_t index = 0;
         const TenonStateUse *use = tenonModelEntryState(model.get(), entry, index); ++index)
      described.append(
          nb::make_tuple(describe(*use->port), int(use->update), use->isCarried, use->appendAxis));
    return described;
  }

  nb::object convention(int64_t entry) const {
    const TenonConvention *stored = entryAt(*model, entry).convention;
    if (!stored)
      return nb::none();
    return nb::make_tuple(decode(stored->nesting), decode(stored->generation), stored->padsOnRight,
                          stored->followsTorchSeed);
  }

  nb::object contents() const {
    int64_t size;
    const void *start = tenonModelBytes(model.get(), &size);
    return viewBytes(start, size, nb::find(this));
  }

  Model(const Model &) = delete;

  std::shared_ptr<TenonModel> model;
  std::shared_ptr<Sequence> sequence = std::make_shared<Sequence>();
  /// Whether `run` reads unaligned arrays in place.
  bool allowsUnaligned = false;

private:
  std::vector<std::unique_ptr<Session>> sessions;
};

} // namespace
} // namespace tenon::python

NB_MODULE(_runtime, module) {
  using namespace tenon::python;
  importNumpy();
  CancelOnInterrupt::findMainThread();
  // Models in daemon threads and tracebacks outlive the interpreter through no fault of anyone.
  nb::set_leak_warnings(false);

  module.attr("version") = tenonVersion();
  module.def("usable_cpus", tenonUsableCpus);
  module.def("usable_memory", tenonUsableMemory);
  CallLimits::define(module);
  module.def("find_external_data", findExternalData);
  module.def("view_dlpack", viewDLPack);
  module.def("measure_flops", measureFlops, nb::call_guard<nb::gil_scoped_release>());
  module.def("measure_bandwidth", measureBandwidth, nb::call_guard<nb::gil_scoped_release>());
  nb::class_<Session>(module, "Session")
      .def("run", &Session::run, nb::arg("values"), nb::arg("entry") = 0)
      .def("state_length", &Session::stateLength)
      .def("truncate_state", &Session::truncateState)
      .def("reorder_state", &Session::reorderState)
      .def("add_row", &Session::addRow)
      .def("keep_last", &Session::keepLast)
      .def("get_state", &Session::getState)
      .def("set_state", &Session::setState)
      .def("reset_state", &Session::resetState)
      .def("set_profiling", &Session::setProfiling)
      .def("events", &Session::events)
      .def("simulate_threads", &Session::simulateThreads)
      .def("pieces", &Session::pieces)
      .def("cancel", &Session::cancel);
  nb::class_<Model>(module, "Model")
      .def(nb::init<const nb::bytes &, int64_t, bool, bool, bool>())
      .def("run", &Model::run, nb::arg("values"), nb::arg("entry") = 0)
      .def("session",
           [](const Model &self) {
             return new Session(self.model, std::make_shared<Sequence>(self.sequence->seeder));
           })
      .def("set_seeder",
           [](Model &self, nb::object seeder) { self.sequence->seeder = std::move(seeder); })
      .def_rw("allows_unaligned", &Model::allowsUnaligned)
      .def("entries", &Model::entries)
      .def("state", &Model::state)
      .def("state_uses", &Model::stateUses)
      .def("convention", &Model::convention)
      .def("draws_random_numbers",
           [](const Model &self, int64_t entry) {
             return entryAt(*self.model, entry).drawsRandomNumbers;
           })
      .def("target", [](const Model &self) { return tenonModelTarget(self.model.get()); })
      .def("threads", [](const Model &self) { return tenonModelThreads(self.model.get()); })
      .def("summary", [](const Model &self,
                         int64_t entry) { return decode(entryAt(*self.model, entry).summary); })
      .def("contents", &Model::contents);
}
