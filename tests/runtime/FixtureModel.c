// result = (x + y) * weights, for x and y of shape [batch, 4]. The third input picks a mishap.

#include "FixtureModel.h"

#include "tenon/abi.h"

enum { Columns = 4, RowsPerPiece = 16 };

typedef struct {
  float *sum, *result;
} Buffers;

static int64_t statusOf(TenonContext *context) {
  return __atomic_load_n(&context->status, __ATOMIC_RELAXED);
}

static void add(TenonContext *context, const void *arguments, int64_t begin, int64_t end,
                int64_t thread) {
  const Buffers *buffers = arguments;
  const float *x = context->inputs[0].data, *y = context->inputs[1].data;
  for (int64_t index = begin * Columns; index < end * Columns; ++index)
    buffers->sum[index] = x[index] + y[index];
}

static void scale(TenonContext *context, const void *arguments, int64_t begin, int64_t end,
                  int64_t thread) {
  const Buffers *buffers = arguments;
  const float *weights = (const float *)((const char *)context->weights + FixtureWeightOffset);
  for (int64_t index = begin * Columns; index < end * Columns; ++index)
    buffers->result[index] = buffers->sum[index] * weights[index % Columns];
}

int64_t tenon_entry(TenonContext *context) {
  const int64_t *shape = context->inputs[0].shape;
  int64_t mishap = *(const int64_t *)context->inputs[2].data;
  int64_t bytes = shape[0] * Columns * (int64_t)sizeof(float), huge = (int64_t)1 << 55;

  Buffers buffers;
  buffers.result = context->allocateOutput(context, 0, mishap == HugeOutput ? huge : bytes);
  buffers.sum = context->reserve(context, 3, mishap == HugeArena ? huge : bytes);
  if (!buffers.result || !buffers.sum)
    return statusOf(context);
  if (mishap != ForgottenShape)
    context->shapeOutput(context, 0, 2, shape);

  if (mishap == FailedCheck)
    context->fail(context, TENON_ABI_CHECK_FAILED, "rows \0, columns \0; 100%s sure", shape, 2);
  while (mishap == EndlessLoop && !statusOf(context))
    ;
  context->parallelFor(context, add, &buffers, shape[0], RowsPerPiece);
  context->parallelFor(context, scale, &buffers, shape[0], RowsPerPiece);
  return statusOf(context);
}
