#include "CallLimits.h"

#include <algorithm>
#include <chrono>

namespace tenon::python {
namespace {

nb::handle variable;

nb::tuple limitsInForce() {
  PyObject *value = nullptr;
  if (PyContextVar_Get(variable.ptr(), nullptr, &value) < 0)
    throw nb::python_error();
  return nb::steal<nb::tuple>(value);
}

void setLimitsInForce(const nb::list &limits) {
  if (!nb::steal(PyContextVar_Set(variable.ptr(), nb::tuple(limits).ptr())))
    throw nb::python_error();
}

nb::object enter(nb::object self) {
  nb::list inForce(limitsInForce());
  inForce.append(self);
  setLimitsInForce(inForce);
  return self;
}

/// In Python, a signal's handler could raise before this had run, and the limits would stay.
void leave(nb::handle self, const nb::args &) {
  // Generators may leave their blocks in any order.
  nb::list inForce(limitsInForce());
  if (nb::cast<int>(inForce.attr("count")(self)) > 0)
    inForce.attr("remove")(self);
  setLimitsInForce(inForce);
}

double secondsUntil(double deadline) {
  std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
  return deadline - now.count();
}

} // namespace

void CallLimits::define(nb::module_ &module) {
  variable = PyContextVar_New("tenon.limits", nb::tuple().ptr());
  module.attr("limits_in_force") = variable;
  nb::class_<CallLimits>(module, "CallLimits")
      .def(nb::init())
      .def("__enter__", enter)
      .def("__exit__", leave)
      .def_rw("_deadline", &CallLimits::deadline)
      .def_rw("_memory", &CallLimits::memory)
      .def_prop_rw(
          "_is_cancelled", [](const CallLimits &self) { return self.isCancelled; },
          &CallLimits::setCancelled);
}

void CallLimits::setCancelled(bool value) {
  isCancelled = value;
  if (value)
    for (TenonSession *session : running)
      tenonSessionSetCancelled(session, true);
}

CallLimits::Applied::Applied(TenonSession *session) : session(session), inForce(limitsInForce()) {
  TenonLimits strictest;
  tenonLimitsInit(&strictest);
  auto tighten = [](auto &limit, auto other) { limit = limit ? std::min(limit, other) : other; };
  for (nb::handle each : inForce) {
    auto &limits = nb::cast<CallLimits &>(each);
    double seconds = secondsUntil(limits.deadline);
    if (seconds <= 0) {
      PyErr_SetString(nb::module_::import_("tenon.errors").attr("DeadlineError").ptr(),
                      "the call timed out before it began");
      throw nb::python_error();
    }
    tighten(strictest.seconds, seconds);
    if (limits.memory)
      tighten(strictest.bytes, limits.memory);
    if (limits.isCancelled)
      tenonSessionSetCancelled(session, true);
  }
  tenonStatusFree(tenonSessionSetLimits(session, &strictest));
  for (nb::handle each : inForce)
    nb::cast<CallLimits &>(each).running.push_back(session);
}

CallLimits::Applied::~Applied() {
  for (nb::handle each : inForce)
    std::erase(nb::inst_ptr<CallLimits>(each)->running, session);
}

} // namespace tenon::python
