// Prints the embedding of a sentence, given as its tokens, by an encoder such as MiniLM:
//
//     embed model.tenon 101 7592 2088 102
//
// Built with LINKED, the model is part of the program, and the path is left out.

#include <tenon.h>

#ifdef LINKED
#include "encoder.h"
#endif

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MostTokens = 512, MostPorts = 8 };

static void stop(const char *message) {
  fprintf(stderr, "embed: %s\n", message);
  exit(1);
}

static void check(TenonStatus *status) {
  if (status)
    stop(tenonStatusMessage(status));
}

/// The mean of the tokens' vectors, scaled to the length 1.
static void printEmbedding(const TenonTensor *hidden) {
  if (hidden->dtype != TENON_F32 || hidden->rank != 3)
    stop("the model's first output is not f32 [batch, tokens, width]");
  int64_t tokens = hidden->shape[1], width = hidden->shape[2];
  float *values = hidden->data;
  float squares = 0;
  for (int64_t column = 0; column < width; ++column) {
    for (int64_t token = 1; token < tokens; ++token)
      values[column] += values[token * width + column];
    squares += values[column] * values[column];
  }
  for (int64_t column = 0; column < width; ++column)
    printf("%.6f\n", values[column] / sqrtf(squares));
}

static void embed(const TenonModel *model, char **words, int count) {
  int64_t inputCount = tenonModelInputCount(model), outputCount = tenonModelOutputCount(model);
  if (count < 1 || count > MostTokens)
    stop("give from 1 to 512 tokens");
  if (inputCount > MostPorts || outputCount < 1 || outputCount > MostPorts)
    stop("the model is no sentence encoder");

  int64_t ids[MostTokens], ones[MostTokens], zeros[MostTokens] = {0};
  for (int index = 0; index < count; ++index) {
    char *end;
    ids[index] = strtoll(words[index], &end, 10);
    if (end == words[index] || *end)
      stop("a token is no number");
    ones[index] = 1;
  }

  // The inputs stay ours: the runtime reads them in place.
  int64_t shape[] = {1, count};
  TenonTensor inputs[MostPorts], outputs[MostPorts];
  for (int64_t index = 0; index < inputCount; ++index) {
    const char *name = tenonModelInput(model, index)->name;
    int64_t *data = strcmp(name, "attention_mask") == 0   ? ones
                    : strcmp(name, "token_type_ids") == 0 ? zeros
                                                          : ids;
    inputs[index] = (TenonTensor){TENON_I64, 2, shape, data};
  }

  TenonSession *session;
  check(tenonSessionCreate(model, &session));
  check(tenonSessionRun(session, inputs, inputCount, outputs, outputCount));
  printEmbedding(&outputs[0]);
  for (int64_t index = 0; index < outputCount; ++index)
    tenonOutputFree(outputs[index].data);
  tenonSessionDestroy(session);
}

int main(int argc, char **argv) {
  TenonModel *model;
#ifdef LINKED
  check(tenonModelLoadLinked(&tenon_encoder, NULL, &model));
  embed(model, argv + 1, argc - 1);
#else
  if (argc < 2)
    stop("usage: embed MODEL.tenon TOKEN...");
  check(tenonModelLoad(argv[1], NULL, &model));
  embed(model, argv + 2, argc - 2);
#endif
  tenonModelDestroy(model);
  return 0;
}
