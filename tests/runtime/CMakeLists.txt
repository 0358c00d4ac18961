# A model written by hand against the ABI, so that the runtime is tested apart from the compiler.
add_library(fixture-model MODULE EXCLUDE_FROM_ALL FixtureModel.c)
target_link_libraries(fixture-model PRIVATE TenonAbi)

tenon_test(runtime ArgsortTest.cpp ArtifactTest.cpp BuffersTest.cpp Fixture.cpp LoadingTest.cpp
           MathTablesTest.cpp MemoryTest.cpp SessionTest.cpp ThreadPoolTest.cpp TopologyTest.cpp
           WritesTest.cpp)
add_dependencies(test-runtime fixture-model)
target_compile_definitions(test-runtime PRIVATE FIXTURE_OBJECT="$<TARGET_FILE:fixture-model>")
target_include_directories(test-runtime PRIVATE ${PROJECT_SOURCE_DIR}/runtime/src)
target_link_libraries(test-runtime PRIVATE TenonRuntime TenonArtifact)
target_precompile_headers(test-runtime REUSE_FROM TenonPrecompiledPLAIN)
