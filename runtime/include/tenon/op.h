/* The interface of a custom op that is written in C. See docs/custom-ops.md. */

#ifndef TENON_OP_H
#define TENON_OP_H

#include <stdint.h>

/* A dense, row-major tensor. It is valid until the function returns. */
typedef struct TenonOpTensor {
  void *data;
  const int64_t *shape;
  int64_t rank;
  /* A TenonDType of tenon.h. These are ONNX's numbers: 1 for f32, 7 for i64. */
  int64_t dtype;
} TenonOpTensor;

/* Reads `inputs`, and fills the `data` of each of `outputs`, whose shapes are given. It returns 0,
 * or any other status to fail the call. Several threads may be in it at once. */
typedef int TenonOpFunction(const TenonOpTensor *inputs, const TenonOpTensor *outputs);

#endif
