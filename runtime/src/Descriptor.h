#pragma once

#include <unistd.h>

namespace tenon::runtime {

/// Owns a file descriptor, which is negative if opening failed.
struct Descriptor {
  explicit Descriptor(int number) : number(number) {}
  Descriptor(const Descriptor &) = delete;
  Descriptor &operator=(const Descriptor &) = delete;
  ~Descriptor() {
    if (number >= 0)
      close(number);
  }

  const int number;
};

} // namespace tenon::runtime
