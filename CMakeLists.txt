cmake_minimum_required(VERSION 3.25)

include(cmake/Toolchain.cmake)
file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version ${version})
project(Tenon VERSION ${version} LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers)

option(TENON_BUILD_COMPILER "Build the compiler; the runtime alone needs no LLVM" ON)
option(TENON_BUILD_TESTS "Build the tests and tenon-opt" ${TENON_BUILD_COMPILER})
option(TENON_BUILD_PYTHON "Build the Python module" OFF)
option(TENON_STATIC_LLVM "Link LLVM into the compiler, so that it runs without" OFF)

include(cmake/Ccache.cmake)

# The lowest layer comes first; a folder links only folders above it in this list.
set(folders runtime)
if(TENON_BUILD_COMPILER)
  include(cmake/Compiler.cmake)
  list(APPEND folders src/support src/dim src/formats src/core src/interpreter src/frontend
                      src/transforms src/fusion src/artifact src/cpu src/exporters src/driver
                      src/debug tools)
endif()
foreach(folder ${folders} python tests packaging)
  add_subdirectory(${folder})
endforeach()
