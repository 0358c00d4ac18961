if(NOT TENON_BUILD_PYTHON)
  return()
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind REQUIRED CONFIG)

nanobind_add_module(_runtime NOMINSIZE NB_SUPPRESS_WARNINGS native/Arrays.cpp native/CallLimits.cpp
                    native/Interrupt.cpp native/Limits.cpp native/Module.cpp)
target_link_libraries(_runtime PRIVATE TenonRuntime Python::NumPy)

if(NOT SKBUILD)
  # In a checkout, Python runs from the sources and finds the native parts beside them.
  set(package ${CMAKE_CURRENT_SOURCE_DIR}/tenon)
  set_target_properties(_runtime PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(RELATIVE_PATH compiler ${package} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/tenon-compile)
  file(CREATE_LINK ${compiler} ${package}/tenon-compile SYMBOLIC)
endif()
