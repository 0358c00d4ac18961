// NumPy's own interface, unlike DLPack and the buffer protocol, knows bfloat16 and costs next to
// nothing for a call.

#include "Arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <nanobind/ndarray.h>

#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace tenon::python {
namespace {

static_assert(std::is_same_v<npy_intp, int64_t>, "shapes are passed without a copy");

constexpr std::pair<TenonDType, int> builtinTypes[] = {
    {TENON_F32, NPY_FLOAT32},  {TENON_I64, NPY_INT64},    {TENON_BOOL, NPY_BOOL},
    {TENON_F64, NPY_FLOAT64},  {TENON_F16, NPY_FLOAT16},  {TENON_I8, NPY_INT8},
    {TENON_I16, NPY_INT16},    {TENON_I32, NPY_INT32},    {TENON_U8, NPY_UINT8},
    {TENON_U16, NPY_UINT16},   {TENON_U32, NPY_UINT32},   {TENON_U64, NPY_UINT64},
    {TENON_I64, NPY_LONGLONG}, {TENON_U64, NPY_ULONGLONG}};

nb::object checked(void *object) {
  if (!object)
    throw nb::python_error();
  return nb::steal(static_cast<PyObject *>(object));
}

/// By their names in the package `ml_dtypes`.
constexpr std::pair<TenonDType, const char *> extendedTypes[] = {
    {TENON_BF16, "bfloat16"},
    {TENON_F8E4M3FN, "float8_e4m3fn"},
    {TENON_F8E4M3FNUZ, "float8_e4m3fnuz"},
    {TENON_F8E5M2, "float8_e5m2"},
    {TENON_F8E5M2FNUZ, "float8_e5m2fnuz"},
    {TENON_U4, "uint4"},
    {TENON_I4, "int4"},
    {TENON_F4E2M1, "float4_e2m1fn"},
    {TENON_F8E8M0, "float8_e8m0fnu"},
    {TENON_U2, "uint2"},
    {TENON_I2, "int2"},
    {TENON_F6E2M3, "float6_e2m3fn"},
    {TENON_F6E3M2, "float6_e3m2fn"}};

/// NumPy's numbers for `extendedTypes`. Imported on first use, as most models never need them.
const std::vector<std::pair<TenonDType, int>> &extendedNumbers() {
  static std::vector<std::pair<TenonDType, int>> numbers;
  if (numbers.empty()) {
    nb::object package = nb::module_::import_("ml_dtypes");
    nb::object describe = nb::module_::import_("numpy").attr("dtype");
    std::vector<std::pair<TenonDType, int>> found;
    for (auto [dtype, name] : extendedTypes)
      found.emplace_back(dtype, nb::cast<int>(describe(package.attr(name)).attr("num")));
    numbers = std::move(found);
  }
  return numbers;
}

int numberOf(TenonDType dtype) {
  for (auto [candidate, number] : builtinTypes)
    if (candidate == dtype)
      return number;
  for (auto [candidate, number] : extendedNumbers())
    if (candidate == dtype)
      return number;
  return NPY_NOTYPE;
}

TenonDType dtypeOf(int number) {
  for (auto [dtype, candidate] : builtinTypes)
    if (candidate == number)
      return dtype;
  if (number >= NPY_USERDEF)
    for (auto [dtype, candidate] : extendedNumbers())
      if (candidate == number)
        return dtype;
  return TenonDType(0);
}

PyArrayObject *asArray(nb::handle array) { return reinterpret_cast<PyArrayObject *>(array.ptr()); }

/// `strides` count bytes, and are null for a dense array.
nb::object viewOf(const void *data, nb::object dtype, std::span<const int64_t> shape,
                  const int64_t *strides, nb::object owner) {
  nb::object array = checked(PyArray_NewFromDescr(
      &PyArray_Type, reinterpret_cast<PyArray_Descr *>(dtype.release().ptr()),
      static_cast<int>(shape.size()), shape.data(), strides, const_cast<void *>(data), 0, nullptr));
  if (PyArray_SetBaseObject(asArray(array), owner.release().ptr()) < 0)
    throw nb::python_error();
  return array;
}

/// 0 if Tenon has none like it.
TenonDType dtypeOf(nb::dlpack::dtype dtype) {
  // By DLPack's codes: int, unsigned, float, handle, bfloat, complex, bool.
  constexpr const char *prefixes[] = {"i", "u", "f", "", "bf", "", "bool"};
  if (dtype.lanes != 1 || dtype.bits < 8 || dtype.code >= std::size(prefixes))
    return TenonDType(0);
  std::string name = prefixes[dtype.code];
  if (name != "bool" || dtype.bits != 8)
    name += std::to_string(dtype.bits);
  for (auto [candidate, number] : builtinTypes)
    if (name == tenonDTypeName(candidate))
      return candidate;
  return name == tenonDTypeName(TENON_BF16) ? TENON_BF16 : TenonDType(0);
}

} // namespace

void importNumpy() {
  if (_import_array() < 0)
    throw nb::python_error();
}

nb::object numpyTypeOf(TenonDType dtype) { return checked(PyArray_DescrFromType(numberOf(dtype))); }

bool isArray(nb::handle value) { return PyArray_CheckExact(value.ptr()); }

TenonTensor borrowTensor(nb::object &array, bool allowsUnaligned) {
  int number = PyArray_TYPE(asArray(array));
  TenonDType dtype = dtypeOf(number);
  int needed = allowsUnaligned ? NPY_ARRAY_C_CONTIGUOUS : NPY_ARRAY_CARRAY_RO;
  if (dtype && !PyArray_FLAGSWAP(asArray(array), needed))
    array = checked(
        PyArray_FromArray(asArray(array), PyArray_DescrFromType(number), NPY_ARRAY_CARRAY_RO));
  PyArrayObject *dense = asArray(array);
  return {dtype, PyArray_NDIM(dense), PyArray_DIMS(dense), PyArray_DATA(dense)};
}

nb::object adoptOutput(TenonTensor &output) {
  nb::object array = checked(PyArray_SimpleNewFromData(static_cast<int>(output.rank), output.shape,
                                                       numberOf(output.dtype), output.data));
  nb::capsule owner(output.data, [](void *data) noexcept { tenonOutputFree(data); });
  output.data = nullptr;
  if (PyArray_SetBaseObject(asArray(array), owner.release().ptr()) < 0)
    throw nb::python_error();
  return array;
}

nb::object viewBytes(const void *data, int64_t size, nb::handle owner) {
  nb::object array = viewOf(data, numpyTypeOf(TENON_U8), {&size, 1}, nullptr, nb::borrow(owner));
  return checked(PyMemoryView_FromObject(array.ptr()));
}

nb::object viewDLPack(nb::handle value) {
  using Tensor = nb::ndarray<nb::ro, nb::device::cpu>;
  Tensor tensor;
  if (!nb::try_cast(value, tensor, /*convert=*/false) || !dtypeOf(tensor.dtype()))
    return nb::none();
  std::vector<int64_t> strides(tensor.ndim());
  for (size_t axis = 0; axis < strides.size(); ++axis)
    strides[axis] = tensor.stride(axis) * static_cast<int64_t>(tensor.itemsize());
  nb::capsule owner(new Tensor(tensor),
                    [](void *held) noexcept { delete static_cast<Tensor *>(held); });
  return viewOf(tensor.data(), numpyTypeOf(dtypeOf(tensor.dtype())),
                {tensor.shape_ptr(), tensor.ndim()}, strides.data(), owner);
}

} // namespace tenon::python
