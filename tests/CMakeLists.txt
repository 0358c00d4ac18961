if(NOT TENON_BUILD_TESTS)
  return()
endif()

find_package(GTest REQUIRED CONFIG)
get_property(libraries GLOBAL PROPERTY TENON_LIBRARIES)

# `make setup` builds no tests; these targets do.
add_custom_target(test-programs)
add_custom_target(check-unit)

# tenon_test(NAME SOURCES...)
# Builds the GoogleTest program bin/test-NAME, which the target check-NAME runs.
function(tenon_test name)
  add_executable(test-${name} EXCLUDE_FROM_ALL ${ARGN})
  target_link_libraries(test-${name} PRIVATE GTest::gmock_main)
  add_custom_target(check-${name} test-${name} --gtest_brief=1 USES_TERMINAL)
  add_dependencies(test-programs test-${name})
  add_dependencies(check-unit check-${name})
endfunction()

file(GLOB folders LIST_DIRECTORIES true CONFIGURE_DEPENDS unit/*)
foreach(folder ${folders})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(sources)
    cmake_path(GET folder FILENAME name)
    tenon_test(${name} ${sources})
    target_include_directories(test-${name} PRIVATE unit)
    target_link_libraries(test-${name} PRIVATE ${libraries} MLIR LLVM
                          $<TARGET_NAME_IF_EXISTS:TenonRuntime>)
    target_precompile_headers(test-${name} REUSE_FROM TenonPrecompiledMLIR)
  endif()
endforeach()

add_subdirectory(runtime)
add_subdirectory(stress)
add_subdirectory(fuzz)

find_program(TENON_LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
add_custom_target(check-lit ${TENON_LIT} --succinct --verbose --allow-empty-runs
  --param build=${PROJECT_BINARY_DIR} --param llvm=${LLVM_INSTALL_PREFIX}
  ${CMAKE_CURRENT_SOURCE_DIR}/lit USES_TERMINAL)
foreach(tool tenon-opt tenon-compile)
  if(TARGET ${tool})
    add_dependencies(check-lit ${tool})
  endif()
endforeach()
