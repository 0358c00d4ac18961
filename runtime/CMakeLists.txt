find_package(Threads REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# The headers that the runtime shares with compiled code and with the writer of artifacts.
add_library(TenonAbi INTERFACE)
target_include_directories(TenonAbi INTERFACE include)
target_include_directories(TenonAbi SYSTEM INTERFACE ${PROTOZERO_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_library(TenonRuntime STATIC ${sources})
set_target_properties(TenonRuntime PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_definitions(TenonRuntime PRIVATE TENON_VERSION="${PROJECT_VERSION}")
target_link_libraries(TenonRuntime PUBLIC TenonAbi PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
