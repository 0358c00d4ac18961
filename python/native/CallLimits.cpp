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
      .def_rw("deadline", &CallLimits::deadline)
      .def_rw("memory", &CallLimits::memory)
      .def_prop_rw(
          "is_cancelled", [](const CallLimits &self) { return self.isCancelled; },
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
