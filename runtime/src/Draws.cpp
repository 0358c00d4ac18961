#include "Draws.h"

#include "Failure.h"

#include <cerrno>
#include <cstring>
#include <unistd.h>

namespace tenon::runtime {

std::array<uint32_t, 3> Draws::words() const {
  // Neighbouring seeds then share no keys.
  constexpr uint64_t goldenRatio = 0x9e3779b97f4a7c15;
  uint64_t key = seed.value_or(0) + calls * goldenRatio;
  if (!seed && getentropy(&key, sizeof(key)) != 0)
    fail(TENON_UNSUPPORTED, "the system gives no random numbers: ", std::strerror(errno));
  return {uint32_t(key), uint32_t(key >> 32), uint32_t(calls)};
}

} // namespace tenon::runtime
