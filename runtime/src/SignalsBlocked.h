#pragma once

#include <csignal>
#include <initializer_list>
#include <pthread.h>

namespace tenon::runtime {

/// New threads inherit the mask, and so leave the application's signals to its own threads.
class SignalsBlocked {
public:
  SignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (int signal : {SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV})
      sigdelset(&blocked, signal);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
  }
  SignalsBlocked(const SignalsBlocked &) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous, nullptr); }

private:
  sigset_t previous;
};

} // namespace tenon::runtime
