/// How GoogleTest shows Tenon's values, and a matcher for its errors.

#pragma once

#include "dim/Facts.h"
#include "support/DType.h"

#include <gmock/gmock.h>

namespace tenon {

inline void PrintTo(Dim dim, std::ostream *stream) { *stream << dim.str(); }
inline void PrintTo(DType dtype, std::ostream *stream) { *stream << nameOf(dtype).str(); }
inline void PrintTo(Proof proof, std::ostream *stream) {
  *stream << (proof == Proof::Yes ? "yes" : proof == Proof::No ? "no" : "unknown");
}

} // namespace tenon

/// Expects that `statement` throws a `Kind` whose message holds `text`.
#define EXPECT_FAILS(Kind, statement, text)                                                        \
  EXPECT_THAT([&] { statement; }, testing::ThrowsMessage<Kind>(testing::HasSubstr(text)))
