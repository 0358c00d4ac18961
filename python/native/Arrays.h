#pragma once

#include "tenon.h"

#include <nanobind/nanobind.h>

namespace tenon::python {

namespace nb = nanobind;

/// Must come before the rest.
void importNumpy();

nb::object numpyTypeOf(TenonDType dtype);

bool isArray(nb::handle value);

/// Describes `array` as a tensor, after replacing it with a copy if the runtime cannot read it in
/// place. The tensor's type is 0 if Tenon has none like the array's.
TenonTensor borrowTensor(nb::object &array);

/// An array that takes over `output.data`, which is then null.
nb::object adoptOutput(TenonTensor &output);

} // namespace tenon::python
