/// The interface between compiled code and the runtime.
///
/// Stored artifacts depend on every line here. Add fields at the end of `TenonContext` and values
/// at the end of an enum, and raise `TENON_ABI_VERSION`; change nothing else.

#ifndef TENON_ABI_H
#define TENON_ABI_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// A runtime runs code of its own version and of every earlier one.
#define TENON_ABI_VERSION 4

/// The `TenonEntry` that a compiled object exports. Further ones have 1, 2 and so on appended.
#define TENON_ENTRY_SYMBOL "tenon_entry"

/// Memory that the runtime gives to compiled code starts on a multiple of this. Inputs need only
/// their element's alignment.
#define TENON_ALIGNMENT 64
/// The weights start on a multiple of this, the smallest size of a page.
#define TENON_WEIGHTS_ALIGNMENT 4096

/// Why compiled code stopped. The runtime keeps the message.
enum {
  TENON_ABI_OK = 0,
  TENON_ABI_BAD_INPUT = 1,     ///< The inputs' shapes break a requirement of the model.
  TENON_ABI_CHECK_FAILED = 2,  ///< A check on data failed, such as an index out of range.
  TENON_ABI_OUT_OF_MEMORY = 3, ///< An allocation failed, or its size overflowed.
  TENON_ABI_CANCELLED = 4,
};

/// Positions in `TenonContext::unaryMath`. Each is the C library's function on doubles.
enum {
  TENON_MATH_EXP,
  TENON_MATH_EXPM1,
  TENON_MATH_LOG,
  TENON_MATH_LOG1P,
  TENON_MATH_SIN,
  TENON_MATH_COS,
  TENON_MATH_TAN,
  TENON_MATH_ASIN,
  TENON_MATH_ACOS,
  TENON_MATH_ATAN,
  TENON_MATH_SINH,
  TENON_MATH_COSH,
  TENON_MATH_TANH,
  TENON_MATH_ASINH,
  TENON_MATH_ACOSH,
  TENON_MATH_ATANH,
  TENON_MATH_ERF,
  TENON_MATH_ERFC,
  TENON_MATH_LGAMMA,
};

/// Positions in `TenonContext::binaryMath`.
enum { TENON_MATH_POW, TENON_MATH_FMOD, TENON_MATH_ATAN2 };

/// A dense, row-major input. The runtime has checked its type, its rank, its constant dims, and
/// that dims of one name are equal.
typedef struct TenonArgument {
  const void *data;
  const int64_t *shape;
} TenonArgument;

typedef struct TenonContext TenonContext;

/// Does the items `begin` to `end - 1` of a kernel. `thread` is below `TenonContext::threads`, and
/// no two tasks of one call that run at once get the same.
typedef void (*TenonTask)(TenonContext *context, const void *arguments, int64_t begin, int64_t end,
                          int64_t thread);

/// All that one call of a model can reach.
struct TenonContext {
  /// `sizeof(TenonContext)` in the runtime that made it.
  int64_t size;
  /// The first `TENON_ABI_` failure, or 0. Any thread may set it, to cancel too. Compiled code
  /// reads it atomically after each kernel and in each turn of a `while`, and returns it.
  int64_t status;
  int64_t threads;
  /// The artifact's weights, on a page boundary.
  const void *weights;
  const TenonArgument *inputs;

  /// Runs `task` over the items 0 to `count - 1`, in pieces of `grain` items (the last may be
  /// shorter), and returns when all are done. A thread takes neighbouring pieces in rising order
  /// where it can. Pieces may be left out once `status` is set.
  void (*parallelFor)(TenonContext *context, TenonTask task, const void *arguments, int64_t count,
                      int64_t grain);

  /// Returns the session's arena chunk number `chunk`, with room for `bytes`. A chunk grows, and
  /// loses its contents, only when asked for more than it holds; other chunks never move. On
  /// failure this sets `status` and returns null. It never returns null otherwise, for 0 bytes too.
  void *(*reserve)(TenonContext *context, int64_t chunk, int64_t bytes);

  /// Allocates the output `index`, which will belong to the caller. Fails as `reserve` does.
  void *(*allocateOutput)(TenonContext *context, int64_t index, int64_t bytes);

  /// Gives the shape of the output `index`, after `allocateOutput`.
  void (*shapeOutput)(TenonContext *context, int64_t index, int64_t rank, const int64_t *shape);

  /// Sets `status`, unless it is set, from any thread. `text` holds `count + 1` strings one after
  /// another, each ending in a zero byte; the message is those with the `values` between them.
  void (*fail)(TenonContext *context, int64_t status, const char *text, const int64_t *values,
               int64_t count);

  double (*const *unaryMath)(double);
  double (*const *binaryMath)(double, double);

  /// For each of `rows` rows of `length` keys, writes the positions of its `count` smallest keys
  /// in rising order of key, and of position among equal keys. Sets `status` if it fails.
  void (*argsort)(TenonContext *context, const int64_t *keys, int64_t *positions, int64_t rows,
                  int64_t length, int64_t count);

  /// Compiled code sets this before each kernel, for profiles: its place in the summary's list.
  int64_t kernel;

  /// Since version 2. Gives the buffer `input` room for `length` positions along its append axis,
  /// and then fills in `inputs[input]`, with the capacity as that axis. Sets `status` if it fails.
  void (*extendState)(TenonContext *context, int64_t input, int64_t length);

  /// Since version 3. Comes before a kernel overwrites elements of the state `input`: `length` of
  /// them from each of the `count` row-major positions `starts`. If the call fails, the runtime
  /// puts their values back. Sets `status` if it fails.
  void (*saveState)(TenonContext *context, int64_t input, const int64_t *starts, int64_t count,
                    int64_t length);

  /// Since version 4. Comes after `extendState`. If the call succeeds, the buffer `input` keeps
  /// only its last `count` positions.
  void (*slideState)(TenonContext *context, int64_t input, int64_t count);
};

/// Runs the model, and returns `status`.
typedef int64_t (*TenonEntry)(TenonContext *context);

/// What a shared object would export.
typedef struct TenonSymbol {
  /// 0 for the artifact's first code, and from 1 on for its variants.
  int64_t code;
  const char *name;
  TenonEntry entry;
} TenonSymbol;

/// What an object file of `--emit object` defines.
struct TenonLinkedModel {
  /// An artifact whose shared objects are empty.
  const char *bytes;
  int64_t size;
  const TenonSymbol *symbols;
  int64_t symbolCount;
};

#ifdef __cplusplus
}
#endif

#endif // TENON_ABI_H
