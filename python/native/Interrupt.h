#pragma once

#include "tenon.h"

namespace tenon::python {

/// While this lives on the main thread, Ctrl-C also cancels `session`. Python's own handler only
/// takes note of the signal, for when the call has returned.
class CancelOnInterrupt {
public:
  explicit CancelOnInterrupt(TenonSession *session);
  CancelOnInterrupt(const CancelOnInterrupt &) = delete;
  ~CancelOnInterrupt();

  bool wasInterrupted() const;

  /// Needs the GIL.
  static void findMainThread();

private:
  bool isActive;
};

} // namespace tenon::python
