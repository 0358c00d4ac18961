#include "Interrupt.h"

#include <nanobind/nanobind.h>

#include <atomic>
#include <csignal>
#include <pthread.h>

namespace tenon::python {
namespace {

unsigned long mainThread;
struct sigaction previous;
std::atomic<TenonSession *> watched;
std::atomic<bool> interrupted;
/// A handler may run on any thread, and the session must outlive it.
std::atomic<int> runningHandlers;

void onInterrupt(int signal, siginfo_t *information, void *context) {
  if (previous.sa_handler == SIG_IGN)
    return;
  if (previous.sa_handler == SIG_DFL) {
    sigaction(signal, &previous, nullptr);
    raise(signal);
    return;
  }
  if (previous.sa_flags & SA_SIGINFO)
    previous.sa_sigaction(signal, information, context);
  else
    previous.sa_handler(signal);

  ++runningHandlers;
  if (TenonSession *session = watched) {
    interrupted = true;
    tenonSessionSetCancelled(session, true);
  }
  --runningHandlers;
}

} // namespace

void CancelOnInterrupt::findMainThread() {
  namespace nb = nanobind;
  mainThread = nb::cast<unsigned long>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  pthread_atfork(nullptr, nullptr, [] {
    mainThread = PyThread_get_thread_ident();
    runningHandlers = 0;
    // Another thread has forked during the main thread's call, which never ends in the child.
    struct sigaction current;
    sigaction(SIGINT, nullptr, &current);
    if (watched.exchange(nullptr) && current.sa_sigaction == onInterrupt)
      sigaction(SIGINT, &previous, nullptr);
  });
}

// The handler is set for each call, because asyncio and notebooks replace it as they please.
CancelOnInterrupt::CancelOnInterrupt(TenonSession *session)
    : isActive(PyThread_get_thread_ident() == mainThread) {
  if (!isActive)
    return;
  interrupted = false;
  watched = session;
  struct sigaction action = {};
  action.sa_sigaction = onInterrupt;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGINT, &action, &previous);
}

CancelOnInterrupt::~CancelOnInterrupt() {
  if (!isActive)
    return;
  sigaction(SIGINT, &previous, nullptr);
  watched = nullptr;
  while (runningHandlers > 0)
    sched_yield();
}

bool CancelOnInterrupt::wasInterrupted() const { return isActive && interrupted; }

} // namespace tenon::python
