# It needs only the runtime, so that a build with a sanitizer is quick. See `make stress`.
add_executable(stress EXCLUDE_FROM_ALL Caller.cpp Stress.cpp)
target_link_libraries(stress PRIVATE TenonRuntime)
add_dependencies(test-programs stress)

add_custom_command(OUTPUT model.tenon DEPENDS tenon-compile model.mlir
  COMMAND tenon-compile ${CMAKE_CURRENT_SOURCE_DIR}/model.mlir -o model.tenon)
add_custom_target(check-stress stress model.tenon calls DEPENDS model.tenon USES_TERMINAL)
add_custom_target(check-throughput stress model.tenon throughput DEPENDS model.tenon USES_TERMINAL)
add_dependencies(check-unit check-stress)
