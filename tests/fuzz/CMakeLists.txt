# Each fuzzer is a library in any build, so that it keeps compiling, and the program bin/fuzz-NAME
# in one with libFuzzer's counters.
function(tenon_fuzzer name)
  cmake_parse_arguments(ARG "" "HEADERS" "SOURCES;USES" ${ARGN})
  add_library(fuzz-${name}-code OBJECT EXCLUDE_FROM_ALL ${ARG_SOURCES})
  target_link_libraries(fuzz-${name}-code PUBLIC TenonHeaders ${ARG_USES})
  target_precompile_headers(fuzz-${name}-code REUSE_FROM TenonPrecompiled${ARG_HEADERS})
  add_dependencies(test-programs fuzz-${name}-code)
  if(CMAKE_CXX_FLAGS_RELEASE MATCHES fuzzer-no-link)
    add_executable(fuzz-${name} EXCLUDE_FROM_ALL)
    target_link_libraries(fuzz-${name} PRIVATE fuzz-${name}-code)
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  endif()
endfunction()

tenon_fuzzer(onnx HEADERS MLIR SOURCES Onnx.cpp Import.cpp USES TenonFrontend TenonAbi)
tenon_fuzzer(torch-text HEADERS MLIR SOURCES TorchText.cpp Import.cpp USES TenonFrontend)
tenon_fuzzer(artifact HEADERS PLAIN SOURCES Artifact.cpp USES TenonRuntime LLVM)
target_include_directories(fuzz-artifact-code PRIVATE ${PROJECT_SOURCE_DIR}/runtime/src)
