#pragma once

#include "tenon.h"

#include <nanobind/nanobind.h>

#include <limits>
#include <vector>

namespace tenon::python {

namespace nb = nanobind;

/// The native side of `tenon.Limits`. The GIL guards it.
class CallLimits {
public:
  /// Adds the class, and the context variable that holds a tuple of those in force.
  static void define(nb::module_ &module);

  /// Puts a session under the limits that are in force, for as long as it lives.
  class Applied {
  public:
    explicit Applied(TenonSession *session);
    Applied(const Applied &) = delete;
    ~Applied();

  private:
    TenonSession *session;
    nb::tuple inForce;
  };

private:
  void setCancelled(bool value);

  /// As `time.monotonic` counts.
  double deadline = std::numeric_limits<double>::infinity();
  /// 0 if there is none.
  int64_t memory = 0;
  bool isCancelled = false;
  std::vector<TenonSession *> running;
};

} // namespace tenon::python
