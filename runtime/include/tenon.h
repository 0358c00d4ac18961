/// Tenon's runtime: loads a compiled model and runs it.
///
///     TenonModel *model;
///     TenonSession *session;
///     check(tenonModelLoad("model.tenon", NULL, &model));
///     check(tenonSessionCreate(model, &session));
///     TenonTensor input = {TENON_F32, 2, shape, values}, output;
///     check(tenonSessionRun(session, &input, 1, &output, 1));
///     ...
///     tenonOutputFree(output.data);
///     tenonSessionDestroy(session);
///     tenonModelDestroy(model);
///
/// Every function may be called from any thread. A model is immutable and serves many sessions at
/// once; a session runs one call at a time. Functions that free or destroy accept null.
/// After `fork`, the child may use every model, and every session that was not running a call.
///
/// Later versions only add to this header. `TenonTensor`, `TenonBuffer`, `TenonDim`, `TenonEvent`
/// and `TenonPiece` come in arrays, and never change. The other structs may gain fields at their
/// end. A runtime that is given options which it does not know, and which are not zero, fails with
/// `TENON_UNSUPPORTED`.

#ifndef TENON_H
#define TENON_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/// The runtime's version, such as "0.1.0".
const char *tenonVersion(void);

/// What the process may use, within the limits of its control groups: hardware threads, and bytes.
int64_t tenonUsableCpus(void);
int64_t tenonUsableMemory(void);

//===------------------------------------------------------------------------------------------===//
// Status
//===------------------------------------------------------------------------------------------===//

/// A failure, which the caller frees. Null is success.
typedef struct TenonStatus TenonStatus;

typedef enum TenonStatusCode {
  TENON_OK = 0,
  TENON_BAD_INPUT = 1,    ///< The inputs' number, types or shapes do not fit the model.
  TENON_CHECK_FAILED = 2, ///< A check on data failed, such as an index out of range.
  TENON_OUT_OF_MEMORY = 3,
  TENON_CANCELLED = 4,
  TENON_BAD_ARTIFACT = 5, ///< The file is unreadable, damaged, or no compiled model.
  TENON_UNSUPPORTED = 6,  ///< The model needs a newer runtime or another CPU.
  TENON_MISUSE = 7,       ///< The caller broke a rule of this header.
  TENON_INTERNAL = 8,     ///< A bug in Tenon.
  TENON_TIMED_OUT = 9,
  TENON_BUFFER_TOO_SMALL = 10, ///< See `tenonSessionRunInto`.
} TenonStatusCode;

TenonStatusCode tenonStatusCode(const TenonStatus *status);
/// Valid until the status is freed.
const char *tenonStatusMessage(const TenonStatus *status);
void tenonStatusFree(TenonStatus *status);

//===------------------------------------------------------------------------------------------===//
// Tensors
//===------------------------------------------------------------------------------------------===//

/// The numbers are those of ONNX's `TensorProto.DataType`.
typedef enum TenonDType {
  TENON_F32 = 1,
  TENON_U8 = 2,
  TENON_I8 = 3,
  TENON_U16 = 4,
  TENON_I16 = 5,
  TENON_I32 = 6,
  TENON_I64 = 7,
  TENON_BOOL = 9, ///< A byte that holds 0 or 1.
  TENON_F16 = 10,
  TENON_F64 = 11,
  TENON_U32 = 12,
  TENON_U64 = 13,
  TENON_BF16 = 16,
  /* An element of each type below takes one byte, and lies in its low bits. */
  TENON_F8E4M3FN = 17,
  TENON_F8E4M3FNUZ = 18,
  TENON_F8E5M2 = 19,
  TENON_F8E5M2FNUZ = 20,
  TENON_U4 = 21,
  TENON_I4 = 22,
  TENON_F4E2M1 = 23,
  TENON_F8E8M0 = 24,
  TENON_U2 = 25,
  TENON_I2 = 26,
  TENON_F6E2M3 = 27,
  TENON_F6E3M2 = 28,
} TenonDType;

/// The short name, such as "f32", or null for a number that is no type.
const char *tenonDTypeName(TenonDType dtype);
/// The size of an element, or 0 for a number that is no type.
int64_t tenonDTypeBytes(TenonDType dtype);

/// A dense, row-major tensor. `data` is aligned for its element type.
typedef struct TenonTensor {
  TenonDType dtype;
  int64_t rank;
  const int64_t *shape;
  void *data;
} TenonTensor;

/// Frees the `data` of an output, which may outlive its session and its model.
void tenonOutputFree(void *data);

//===------------------------------------------------------------------------------------------===//
// Models
//===------------------------------------------------------------------------------------------===//

/// Compiled code and its weights. All that the functions below return lives as long as it does.
typedef struct TenonModel TenonModel;

typedef struct TenonLoadOptions {
  /// Set by `tenonLoadOptionsInit`, so that later versions can add fields.
  int64_t size;
  /// Copies the weights to private huge pages even if they are linked, borrowed or to be mapped.
  bool copyWeights;
  /// Compares the checksum of weights that are mapped. That of any others is always compared.
  bool verifyWeights;
  /// `tenonModelLoadBytes` makes no copy. The bytes must start on a multiple of 4096, and stay as
  /// they are until the model and its sessions are destroyed.
  bool borrowBytes;
  /// Loads a model that this CPU cannot run, to be read or saved. It can have no sessions.
  bool allowForeign;
  /// The threads that work on a call, its caller included. 0 is one for each physical core that
  /// the process may use. Results do not depend on it. Models with the same number share their
  /// workers, which help up to eight calls at once.
  int64_t threads;
  /// Unless this is 0, `tenonModelLoad` maps weights of over 16 MB, so that processes share them.
  /// The file may then be deleted or replaced by renaming, but must not be written into.
  int64_t mapWeights;
} TenonLoadOptions;

/// Inline, so that the size is the one that the caller was built with.
static inline void tenonLoadOptionsInit(TenonLoadOptions *options) {
  memset(options, 0, sizeof(*options));
  options->size = sizeof(*options);
}

/// Loads a `.tenon` file, which is native code and needs the trust given to a program. It is read
/// into memory and checked, so it may then be changed or deleted. `options` may be null.
TenonStatus *tenonModelLoad(const char *path, const TenonLoadOptions *options, TenonModel **model);
/// Loads the contents of a `.tenon` file. They are copied, unless `options` say to borrow them.
TenonStatus *tenonModelLoadBytes(const void *bytes, int64_t size, const TenonLoadOptions *options,
                                 TenonModel **model);

/// A model that is part of the program. `tenon compile --emit object` writes one, and a header that
/// declares it.
typedef struct TenonLinkedModel TenonLinkedModel;

/// Opens no file, and loads no code.
TenonStatus *tenonModelLoadLinked(const TenonLinkedModel *linked, const TenonLoadOptions *options,
                                  TenonModel **model);

/// The model's sessions stay usable.
void tenonModelDestroy(TenonModel *model);

typedef struct TenonDim {
  /// -1 unless the dim is constant.
  int64_t size;
  /// A number, a name or, for an output, an expression. Input dims with one name must be equal.
  const char *text;
} TenonDim;

/// A tensor that a model takes or gives. A sequence or an optional is several of them.
typedef struct TenonPort {
  const char *name;
  TenonDType dtype;
  int64_t rank;
  const TenonDim *shape;
  /// Whether a call changes this input's `data`, which may then overlap no other input's.
  bool isWritten;
} TenonPort;

int64_t tenonModelInputCount(const TenonModel *model);
int64_t tenonModelOutputCount(const TenonModel *model);
/// Null if `index` is out of range.
const TenonPort *tenonModelInput(const TenonModel *model, int64_t index);
const TenonPort *tenonModelOutput(const TenonModel *model, int64_t index);
/// Whether calls update tensors that a session keeps: carried outputs, or the buffers of a PyTorch
/// module. These are neither inputs nor outputs.
bool tenonModelHasState(const TenonModel *model);
int64_t tenonModelStateCount(const TenonModel *model);
/// Null if `index` is out of range.
const TenonPort *tenonModelState(const TenonModel *model, int64_t index);
int64_t tenonModelThreads(const TenonModel *model);
/// The target whose code was chosen for this CPU, such as "x86-64-v3". Null if none fits.
const char *tenonModelTarget(const TenonModel *model);
/// What `tenon inspect --json` shows. Its fields may differ between versions of the compiler.
const char *tenonModelSummary(const TenonModel *model);
/// The bytes of the model's file. Those of a linked model lack the code.
const void *tenonModelBytes(const TenonModel *model, int64_t *size);

/// What a caller may need to know beyond the ports. The runtime does not act on any of it.
/// docs/artifact.md describes the two texts, which are empty if the model has none.
typedef struct TenonConvention {
  /// How a PyTorch module nests its arguments and results, as JSON.
  const char *nesting;
  /// The generation config and other facts about a decoder, as JSON.
  const char *generation;
  /// The model reads only the number of ones in a row of its mask, so padding must come last.
  bool padsOnRight;
  /// Its random ops come from PyTorch, whose generator should give the seed of each call.
  bool followsTorchSeed;
} TenonConvention;

/// One way to call a model. Its entry points share the weights, and state of the same name.
typedef struct TenonEntryPoint {
  const char *name;
  int64_t inputCount;
  int64_t outputCount;
  /// As `tenonModelSummary`.
  const char *summary;
  /// Null in a file that Tenon 0.1.0 wrote.
  const TenonConvention *convention;
  bool drawsRandomNumbers;
} TenonEntryPoint;

/// What a call does with a state tensor.
typedef enum TenonStateUpdate {
  TENON_STATE_READ = 0,             ///< It takes the tensor, and gives no new value.
  TENON_STATE_UNCHANGED = 1,        ///< It gives back the value that it took.
  TENON_STATE_APPENDED = 2,         ///< It adds positions at the end, as to a KV cache.
  TENON_STATE_WRITTEN_IN_PLACE = 3, ///< It overwrites some elements, as in a static cache.
  TENON_STATE_REPLACED = 4,         ///< It computes a new value from the old one.
  TENON_STATE_MADE = 5, ///< It computes a value without the old one, as an encoder does.
  TENON_STATE_SLID = 6, ///< It appends, and drops positions at the start, as in a sliding window.
} TenonStateUpdate;

typedef struct TenonStateUse {
  /// With the entry point's own names for the dims.
  const TenonPort *port;
  TenonStateUpdate update;
  /// Whether `--carry` made it state. Otherwise it starts with a stored value, as a buffer does.
  bool isCarried;
  /// -1 unless it is appended to.
  int64_t appendAxis;
} TenonStateUse;

/// At least 1. Functions that name no entry point mean the first.
int64_t tenonModelEntryCount(const TenonModel *model);
/// Null if `entry` or `index` is out of range.
const TenonEntryPoint *tenonModelEntry(const TenonModel *model, int64_t entry);
const TenonPort *tenonModelEntryInput(const TenonModel *model, int64_t entry, int64_t index);
const TenonPort *tenonModelEntryOutput(const TenonModel *model, int64_t entry, int64_t index);
/// The state that this entry point uses. `index` counts from 0 in each entry point.
const TenonStateUse *tenonModelEntryState(const TenonModel *model, int64_t entry, int64_t index);

/// The position of the input, output, state tensor or entry point that has this name, or -1.
int64_t tenonModelFindInput(const TenonModel *model, const char *name);
int64_t tenonModelFindOutput(const TenonModel *model, const char *name);
int64_t tenonModelFindState(const TenonModel *model, const char *name);
int64_t tenonModelFindEntry(const TenonModel *model, const char *name);
int64_t tenonModelFindEntryInput(const TenonModel *model, int64_t entry, const char *name);
int64_t tenonModelFindEntryOutput(const TenonModel *model, int64_t entry, const char *name);

//===------------------------------------------------------------------------------------------===//
// Sessions
//===------------------------------------------------------------------------------------------===//

/// The model's state, and the working memory of calls, which grows to what the largest call needed
/// and is then reused.
typedef struct TenonSession TenonSession;

TenonStatus *tenonSessionCreate(const TenonModel *model, TenonSession **session);
/// No call may be running in the session.
void tenonSessionDestroy(TenonSession *session);

/// Runs the model. On success each output's `data` is the caller's, for `tenonOutputFree`, and its
/// `shape` is valid until the session runs again or is destroyed. On failure there is nothing to
/// free but the status, the inputs and the state are as they were, and the session stays usable.
/// Only in a static cache, the elements that the call was to overwrite may have their new values.
TenonStatus *tenonSessionRun(TenonSession *session, const TenonTensor *inputs, int64_t inputCount,
                             TenonTensor *outputs, int64_t outputCount);

/// As `tenonSessionRun`, for the entry point at the position `entry`.
TenonStatus *tenonSessionRunEntry(TenonSession *session, int64_t entry, const TenonTensor *inputs,
                                  int64_t inputCount, TenonTensor *outputs, int64_t outputCount);

/// Memory of the caller's for an output. Kernels write straight into one that starts on a multiple
/// of 64; any other gets a copy.
typedef struct TenonBuffer {
  void *data;
  int64_t bytes;
} TenonBuffer;

/// As `tenonSessionRunEntry`, but each output's `data` is that of its buffer, and there is nothing
/// to free. Buffers overlap neither each other nor an input, and a failed call may have written to
/// them. After `TENON_BUFFER_TOO_SMALL`, `outputs` hold the types and shapes that need room.
TenonStatus *tenonSessionRunInto(TenonSession *session, int64_t entry, const TenonTensor *inputs,
                                 int64_t inputCount, const TenonBuffer *buffers,
                                 TenonTensor *outputs, int64_t outputCount);

/// Gives the state the values that it has in a new session. Carried state starts as zeros, with the
/// batch of the next call's inputs, and is empty along any other dynamic axis.
TenonStatus *tenonSessionResetState(TenonSession *session);
/// How many positions calls have appended, such as the tokens in a KV cache. No call may be
/// running.
int64_t tenonSessionStateLength(const TenonSession *session);
/// Keeps the first `length` positions, without copying. Fails if calls do more than append, or if a
/// sliding window has dropped some of them.
TenonStatus *tenonSessionTruncateState(TenonSession *session, int64_t length);
/// Makes row `i` of the state's batch a copy of its row `rows[i]`. The batch becomes `count`. To
/// remove a row, put the last in its place: where the batch is the first axis, only that is copied.
TenonStatus *tenonSessionReorderState(TenonSession *session, const int64_t *rows, int64_t count);
/// Copies a row of the state of `source`, another session of the same model, to the end of the
/// batch. Shorter rows get zeros, which the caller's masks must hide: before the positions of a KV
/// cache, and after those of any other axis, such as an encoder's. State without a batch axis must
/// be equal in both sessions. A new or reset session takes the row as its first.
TenonStatus *tenonSessionAddRow(TenonSession *session, TenonSession *source, int64_t row);
/// Keeps at most the last `length` positions of each KV cache, without copying. This drops the
/// padding that all rows have once the longest has left.
TenonStatus *tenonSessionKeepLast(TenonSession *session, int64_t length);
/// Copies the state tensor `index` out. `data` is the caller's, for `tenonOutputFree`, and `shape`
/// is valid until the session is next used. State that has no value yet gives `TENON_BAD_INPUT`.
TenonStatus *tenonSessionGetState(TenonSession *session, int64_t index, TenonTensor *value);
/// Copies `value` in.
TenonStatus *tenonSessionSetState(TenonSession *session, int64_t index, const TenonTensor *value);

/// Makes the random numbers of later calls follow from `seed`, as if `calls` had succeeded since it
/// was set. Without this, each call draws anew. An ONNX node with a seed of its own follows from
/// that and the number of calls alone, which is 0 in a new session.
TenonStatus *tenonSessionSeed(TenonSession *session, uint64_t seed, uint64_t calls);

/// While this is set, the session's calls end with `TENON_CANCELLED`, one that is running included.
/// It may be called from a signal handler.
void tenonSessionSetCancelled(TenonSession *session, bool cancelled);

/// What each call of a session may use.
typedef struct TenonLimits {
  /// Set by `tenonLimitsInit`, so that later versions can add fields.
  int64_t size;
  /// A call that takes longer ends with `TENON_TIMED_OUT`. 0 is no limit.
  double seconds;
  /// A call that needs more for its intermediate results, outputs and new state ends with
  /// `TENON_OUT_OF_MEMORY`. 0 is 90% of the memory of the machine, or of the process's container.
  int64_t bytes;
} TenonLimits;

static inline void tenonLimitsInit(TenonLimits *limits) {
  memset(limits, 0, sizeof(*limits));
  limits->size = sizeof(*limits);
}

/// No call may be running in the session.
TenonStatus *tenonSessionSetLimits(TenonSession *session, const TenonLimits *limits);

/// One run of a kernel.
typedef struct TenonEvent {
  /// Its position in the list "program" of `tenonModelSummary`.
  int64_t kernel;
  /// In nanoseconds from the start of the call.
  int64_t start;
  int64_t end;
} TenonEvent;

/// While this is set, the inputs that the model only reads may lie at any address, as tensors in a
/// mapped file do. A custom op's C function may be given such an input. No call may be running.
void tenonSessionAllowUnaligned(TenonSession *session, bool allowed);

/// While this is set, each call of the session times its kernels. No call may be running.
void tenonSessionSetProfiling(TenonSession *session, bool profiling);
/// The events of the last call, up to a million. Valid until the session runs again.
const TenonEvent *tenonSessionEvents(const TenonSession *session, int64_t *count);

/// A part of a kernel that one thread would run.
typedef struct TenonPiece {
  /// The kernel's position in `tenonSessionEvents`.
  int64_t event;
  int64_t nanoseconds;
} TenonPiece;

/// While the session is profiling, its kernels are partitioned for `threads` threads, and the
/// caller runs and times each piece in turn. Results stay the same. 0 ends this. No call may be
/// running.
TenonStatus *tenonSessionSimulateThreads(TenonSession *session, int64_t threads);
/// The pieces of the last call in order, up to a million. Valid until the session runs again.
const TenonPiece *tenonSessionPieces(const TenonSession *session, int64_t *count);

#ifdef __cplusplus
}
#endif

#endif // TENON_H
