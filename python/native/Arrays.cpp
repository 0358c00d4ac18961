// NumPy's own interface, unlike DLPack and the buffer protocol, knows bfloat16 and costs next to
// nothing for a call.

#include "Arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <type_traits>
#include <utility>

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

/// Imported on first use, as most models never need it.
int bfloat16Number() {
  static int number = NPY_NOTYPE;
  if (number == NPY_NOTYPE) {
    nb::object scalar = nb::module_::import_("ml_dtypes").attr("bfloat16");
    number = nb::cast<int>(nb::module_::import_("numpy").attr("dtype")(scalar).attr("num"));
  }
  return number;
}

int numberOf(TenonDType dtype) {
  for (auto [candidate, number] : builtinTypes)
    if (candidate == dtype)
      return number;
  return bfloat16Number();
}

TenonDType dtypeOf(int number) {
  for (auto [dtype, candidate] : builtinTypes)
    if (candidate == number)
      return dtype;
  return number >= NPY_USERDEF && number == bfloat16Number() ? TENON_BF16 : TenonDType(0);
}

PyArrayObject *asArray(nb::handle array) { return reinterpret_cast<PyArrayObject *>(array.ptr()); }

} // namespace

void importNumpy() {
  if (_import_array() < 0)
    throw nb::python_error();
}

nb::object numpyTypeOf(TenonDType dtype) { return checked(PyArray_DescrFromType(numberOf(dtype))); }

bool isArray(nb::handle value) { return PyArray_Check(value.ptr()); }

TenonTensor borrowTensor(nb::object &array) {
  int number = PyArray_TYPE(asArray(array));
  TenonDType dtype = dtypeOf(number);
  if (dtype && !PyArray_ISCARRAY_RO(asArray(array)))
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

} // namespace tenon::python
