#pragma once

#include "tenon.h"

#include <nanobind/nanobind.h>

namespace tenon::python {

namespace nb = nanobind;

/// Must be called before any other function here.
void importNumpy();

nb::object numpyTypeOf(TenonDType dtype);

/// False for subclasses such as masked arrays, whose elements do not tell their whole value.
bool isArray(nb::handle value);

/// Describes `array` as a tensor, after replacing it with a copy if the runtime cannot read it in
/// place. The tensor's type is 0 if Tenon has none like the array's.
TenonTensor borrowTensor(nb::object &array, bool allowsUnaligned);

/// An array that takes over `output.data`, which is then null.
nb::object adoptOutput(TenonTensor &output);

/// A read-only `memoryview` that keeps `owner` alive.
nb::object viewBytes(const void *data, int64_t size, nb::handle owner);

/// A read-only array over a DLPack capsule or producer, or None. For what NumPy cannot import.
nb::object viewDLPack(nb::handle value);

} // namespace tenon::python
