# How the compiler's libraries are built: MLIR and the precompiled headers.

find_package(MLIR CONFIG)
if(NOT MLIR_FOUND)
  message(FATAL_ERROR "Building Tenon's compiler needs MLIR 22. `make setup` in a checkout installs "
                      "it, and docs/building.md lists other ways.")
endif()
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "Tenon needs MLIR 22, and found ${LLVM_PACKAGE_VERSION} in ${MLIR_DIR}")
endif()
find_package(LLD REQUIRED CONFIG HINTS ${LLVM_INSTALL_PREFIX})
find_program(TENON_TBLGEN mlir-tblgen HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

if(TENON_STATIC_LLVM)
  include(${CMAKE_CURRENT_LIST_DIR}/StaticLLVM.cmake)
endif()

add_library(TenonHeaders INTERFACE)
target_include_directories(TenonHeaders INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(TenonHeaders SYSTEM INTERFACE
  ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS} ${PROJECT_BINARY_DIR}/generated)

# Two precompiled headers: PLAIN for code that sees no MLIR, such as rules, and MLIR for the rest.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
foreach(kind PLAIN MLIR)
  add_library(TenonPrecompiled${kind} OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
  target_link_libraries(TenonPrecompiled${kind} PRIVATE TenonHeaders)
  target_precompile_headers(TenonPrecompiled${kind} PRIVATE
    <algorithm> <cmath> <functional> <map> <memory> <numeric> <optional> <set> <span> <string>
    <unordered_map> <variant> <vector>
    <llvm/ADT/DenseMap.h> <llvm/ADT/STLExtras.h> <llvm/ADT/SmallVector.h> <llvm/ADT/StringMap.h>
    <llvm/Support/FormatVariadic.h> <llvm/Support/raw_ostream.h>)
endforeach()
target_precompile_headers(TenonPrecompiledMLIR PRIVATE
  <llvm/ADT/TypeSwitch.h> <llvm/IR/IRBuilder.h> <llvm/IR/Module.h>
  <mlir/Bytecode/BytecodeOpInterface.h> <mlir/Dialect/Func/IR/FuncOps.h> <mlir/IR/Builders.h>
  <mlir/IR/BuiltinOps.h> <mlir/IR/DialectImplementation.h> <mlir/IR/IRMapping.h>
  <mlir/IR/OpImplementation.h> <mlir/Interfaces/SideEffectInterfaces.h> <mlir/Pass/Pass.h>
  <mlir/Pass/PassManager.h>)

# A precompiled header holds its own path, so ccache is told to hash what went into it instead.
file(SHA256 ${LLVM_CMAKE_DIR}/LLVMConfig.cmake llvm_build)
foreach(kind PLAIN MLIR)
  get_target_property(headers TenonPrecompiled${kind} PRECOMPILE_HEADERS)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/CMakeFiles/TenonPrecompiled${kind}.dir/cmake_pch.hxx.pch.sum
       CONTENT "${llvm_build} ${headers}")
endforeach()

# tenon_library(NAME HEADERS PLAIN|MLIR [FOLDERS ...] [USES ...])
# Builds every .cpp file below the current folder, or below FOLDERS, into one library.
function(tenon_library name)
  cmake_parse_arguments(ARG "" "HEADERS" "FOLDERS;USES" ${ARGN})
  if(NOT ARG_FOLDERS)
    set(ARG_FOLDERS .)
  endif()
  list(TRANSFORM ARG_FOLDERS APPEND /*.cpp)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARG_FOLDERS})
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC TenonHeaders ${ARG_USES})
  target_precompile_headers(${name} REUSE_FROM TenonPrecompiled${ARG_HEADERS})
  set_property(GLOBAL APPEND PROPERTY TENON_LIBRARIES ${name})
endfunction()

# tenon_tablegen(TARGET SOURCE OUTPUT FLAGS...)
# Runs mlir-tblgen on SOURCE before TARGET is compiled. OUTPUT is the path to include.
function(tenon_tablegen target source output)
  set(path ${PROJECT_BINARY_DIR}/generated/${output})
  cmake_path(GET path PARENT_PATH folder)
  file(MAKE_DIRECTORY ${folder})
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  add_custom_command(OUTPUT ${path} DEPFILE ${path}.d DEPENDS ${source}
    COMMAND ${TENON_TBLGEN} ${ARGN} ${includes} -I${PROJECT_SOURCE_DIR}/src
            ${CMAKE_CURRENT_SOURCE_DIR}/${source} --write-if-changed -o ${path} -d ${path}.d)
  target_sources(${target} PRIVATE ${path})
endfunction()
