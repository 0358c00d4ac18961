// Written by Tenon 0.1.0. Link with its object file and Tenon's runtime.

#pragma once

#include <tenon.h>

/// For `tenonModelLoadLinked(&tenon_classifier, options, &model)`.
///   input x: f32 [batch, 4]
///   output y: f32 [batch, 3]
#ifdef __cplusplus
extern "C" const TenonLinkedModel tenon_classifier;
#else
extern const TenonLinkedModel tenon_classifier;
#endif
