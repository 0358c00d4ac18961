/// A thread's floating-point control bits: how it rounds, and whether it flushes subnormals.

#pragma once

#include <cstdint>

namespace tenon::runtime {

#ifdef __x86_64__

inline uint32_t floatModes() {
  constexpr uint32_t exceptionFlags = 0x3f;
  return __builtin_ia32_stmxcsr() & ~exceptionFlags;
}

inline void setFloatModes(uint32_t modes) { __builtin_ia32_ldmxcsr(modes); }

#else

inline uint32_t floatModes() {
  uint64_t modes;
  asm volatile("mrs %0, fpcr" : "=r"(modes));
  return uint32_t(modes);
}

inline void setFloatModes(uint32_t modes) { asm volatile("msr fpcr, %0" : : "r"(uint64_t{modes})); }

#endif

} // namespace tenon::runtime
