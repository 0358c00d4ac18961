/// `tenon.h` for C++17: handles that free themselves, and failures as exceptions.
///
///     tenon::Model model("model.tenon");
///     tenon::Session session(model);
///     std::vector<int64_t> shape = {1, 3};
///     std::vector<tenon::Output> outputs = session.run({tenon::view(values.data(), shape)});
///     const float *result = outputs[0].data<float>();
///
/// For the rest of `tenon.h`, pass `get()` to its functions and their status to `check`.

#ifndef TENON_HPP
#define TENON_HPP

#include "tenon.h"

#include <functional>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace tenon {
// The compiler's own code has some of these names.
inline namespace api {

class Error : public std::runtime_error {
public:
  Error(TenonStatusCode code, const std::string &message) : runtime_error(message), code(code) {}

  TenonStatusCode code;
};

/// From `Session::runInto`, with the shape of each output.
class BufferTooSmall : public Error {
public:
  BufferTooSmall(const Error &error, const std::vector<TenonTensor> &outputs) : Error(error) {
    for (const TenonTensor &output : outputs)
      shapes.emplace_back(output.shape, output.shape + output.rank);
  }

  std::vector<std::vector<int64_t>> shapes;
};

template <auto destroy> struct Destroy {
  template <typename T> void operator()(T *handle) const { destroy(handle); }
};

/// Frees `status`, and throws it if it is a failure.
inline void check(TenonStatus *status) {
  std::unique_ptr<TenonStatus, Destroy<tenonStatusFree>> owner(status);
  if (status)
    throw Error(tenonStatusCode(status), tenonStatusMessage(status));
}

template <typename T> constexpr TenonDType dtypeOf() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "tensors hold no such elements");
  if (std::is_same_v<T, bool>)
    return TENON_BOOL;
  if (std::is_floating_point_v<T>)
    return sizeof(T) == 4 ? TENON_F32 : TENON_F64;
  if (sizeof(T) <= 2 && std::is_signed_v<T>)
    return sizeof(T) == 1 ? TENON_I8 : TENON_I16;
  if (sizeof(T) <= 2)
    return sizeof(T) == 1 ? TENON_U8 : TENON_U16;
  if (std::is_signed_v<T>)
    return sizeof(T) == 4 ? TENON_I32 : TENON_I64;
  return sizeof(T) == 4 ? TENON_U32 : TENON_U64;
}

/// An input that refers to `data` and `shape`. A port that `isWritten` needs data that may change.
template <typename T> TenonTensor view(const T *data, const std::vector<int64_t> &shape) {
  return {dtypeOf<T>(), static_cast<int64_t>(shape.size()), shape.data(), const_cast<T *>(data)};
}
template <typename T> TenonTensor view(const T *data, std::vector<int64_t> &&shape) = delete;

/// A result, which may outlive its session and its model.
class Output {
public:
  /// Takes the data of `tensor`, and leaves null in its place.
  explicit Output(TenonTensor &tensor)
      : type(tensor.dtype), sizes(tensor.shape, tensor.shape + tensor.rank), memory(tensor.data) {
    tensor.data = nullptr;
  }

  TenonDType dtype() const { return type; }
  const std::vector<int64_t> &shape() const { return sizes; }
  int64_t count() const {
    return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies<>());
  }
  /// Throws if the elements are of another type.
  template <typename T> T *data() const {
    if (dtypeOf<T>() != type)
      throw Error(TENON_MISUSE, std::string("the output holds ") + tenonDTypeName(type) + ", not " +
                                    tenonDTypeName(dtypeOf<T>()));
    return static_cast<T *>(memory.get());
  }
  /// As an input of another call.
  TenonTensor view() const {
    return {type, static_cast<int64_t>(sizes.size()), sizes.data(), memory.get()};
  }

private:
  TenonDType type;
  std::vector<int64_t> sizes;
  std::unique_ptr<void, Destroy<tenonOutputFree>> memory;
};

struct LoadOptions : TenonLoadOptions {
  LoadOptions() { tenonLoadOptionsInit(this); }
};

/// Copies share one model.
class Model {
public:
  explicit Model(const std::string &path, const LoadOptions &options = {})
      : handle(load(tenonModelLoad, path.c_str(), &options)) {}
  Model(const void *bytes, int64_t size, const LoadOptions &options = {})
      : handle(load(tenonModelLoadBytes, bytes, size, &options)) {}
  explicit Model(const TenonLinkedModel &linked, const LoadOptions &options = {})
      : handle(load(tenonModelLoadLinked, &linked, &options)) {}

  const TenonModel *get() const { return handle.get(); }

  std::vector<TenonPort> inputs(int64_t entry = 0) const {
    return ports(tenonModelEntryInput, entry, entryAt(entry).inputCount);
  }
  std::vector<TenonPort> outputs(int64_t entry = 0) const {
    return ports(tenonModelEntryOutput, entry, entryAt(entry).outputCount);
  }

  /// These give the position that has this name, and throw if there is none.
  int64_t findInput(const std::string &name, int64_t entry = 0) const {
    return found(tenonModelFindEntryInput(get(), entry, name.c_str()), "input", name);
  }
  int64_t findOutput(const std::string &name, int64_t entry = 0) const {
    return found(tenonModelFindEntryOutput(get(), entry, name.c_str()), "output", name);
  }
  int64_t findEntry(const std::string &name) const {
    return found(tenonModelFindEntry(get(), name.c_str()), "entry point", name);
  }

  const TenonEntryPoint &entryAt(int64_t entry) const {
    if (const TenonEntryPoint *point = tenonModelEntry(get(), entry))
      return *point;
    throw Error(TENON_MISUSE, "the model has no entry point " + std::to_string(entry));
  }

private:
  static int64_t found(int64_t position, const std::string &kind, const std::string &name) {
    if (position < 0)
      throw Error(TENON_BAD_INPUT, "the model has no " + kind + " '" + name + "'");
    return position;
  }

  template <typename Function>
  std::vector<TenonPort> ports(Function portAt, int64_t entry, int64_t count) const {
    std::vector<TenonPort> all;
    for (int64_t index = 0; index < count; ++index)
      all.push_back(*portAt(get(), entry, index));
    return all;
  }

  template <typename Function, typename... Arguments>
  static std::shared_ptr<TenonModel> load(Function function, Arguments... arguments) {
    TenonModel *model = nullptr;
    check(function(arguments..., &model));
    return {model, tenonModelDestroy};
  }

  std::shared_ptr<TenonModel> handle;
};

/// Runs one call at a time.
class Session {
public:
  explicit Session(Model loaded) : model(std::move(loaded)) {
    TenonSession *session = nullptr;
    check(tenonSessionCreate(model.get(), &session));
    handle.reset(session);
  }

  TenonSession *get() const { return handle.get(); }

  std::vector<Output> run(const std::vector<TenonTensor> &inputs, int64_t entry = 0) {
    Results results(model.entryAt(entry).outputCount);
    check(tenonSessionRunEntry(get(), entry, inputs.data(), countOf(inputs), results.data(),
                               countOf(results)));
    return {results.begin(), results.end()};
  }

  /// As `tenonSessionRunInto`. The results refer to `buffers`, and their shapes to the session.
  std::vector<TenonTensor> runInto(const std::vector<TenonTensor> &inputs,
                                   const std::vector<TenonBuffer> &buffers, int64_t entry = 0) {
    std::vector<TenonTensor> results(buffers.size());
    try {
      check(tenonSessionRunInto(get(), entry, inputs.data(), countOf(inputs), buffers.data(),
                                results.data(), countOf(results)));
    } catch (const Error &error) {
      if (error.code == TENON_BUFFER_TOO_SMALL)
        throw BufferTooSmall(error, results);
      throw;
    }
    return results;
  }

private:
  /// Frees what no `Output` has taken.
  struct Results : std::vector<TenonTensor> {
    using vector::vector;
    ~Results() {
      for (TenonTensor &result : *this)
        tenonOutputFree(result.data);
    }
  };

  static int64_t countOf(const std::vector<TenonTensor> &tensors) {
    return static_cast<int64_t>(tensors.size());
  }

  Model model;
  std::unique_ptr<TenonSession, Destroy<tenonSessionDestroy>> handle;
};

} // namespace api
} // namespace tenon

#endif // TENON_HPP
