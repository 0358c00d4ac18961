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
# These take little of a call's time, so they are optimised for size.
foreach(name Api ControlGroups Host LoadedCode Manifest Model Signature State StateRows StateTable
             Topology Writes)
  set_source_files_properties(src/${name}.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
endforeach()
# Such symbols could not be made local below.
target_compile_options(TenonRuntime PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
# That check of UBSan's reads the bytes before a function, and compiled code can start a mapping.
target_compile_options(TenonRuntime PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
set(system_libraries m pthread ${CMAKE_DL_LIBS})
target_link_libraries(TenonRuntime PUBLIC TenonAbi PRIVATE ${system_libraries})

# The two libraries that are installed show only the C API. As one object, the static one also
# holds each template once.
set(sections ${CMAKE_CURRENT_SOURCE_DIR}/sections.ld)
add_custom_command(OUTPUT tenon.o DEPENDS TenonRuntime ${sections} VERBATIM
  COMMAND ${CMAKE_LINKER} -r --force-group-allocation --script=${sections}
          --whole-archive $<TARGET_FILE:TenonRuntime> -o tenon.o
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=tenon* tenon.o
  COMMAND ${CMAKE_OBJCOPY} --strip-unneeded tenon.o)
add_library(TenonRuntimeStatic STATIC tenon.o)
set_target_properties(TenonRuntimeStatic PROPERTIES EXPORT_NAME runtime)
# A C program is linked without C++'s library, unless it is named.
target_link_libraries(TenonRuntimeStatic INTERFACE stdc++ ${system_libraries})

add_library(TenonRuntimeShared SHARED $<TARGET_OBJECTS:TenonRuntime>)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(TenonRuntimeShared PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}
                      EXPORT_NAME runtime_shared LINK_DEPENDS ${exports})
target_link_libraries(TenonRuntimeShared PRIVATE ${system_libraries})
# Its idle threads would outlive `dlclose`.
target_link_options(TenonRuntimeShared PRIVATE LINKER:--version-script=${exports},-z,nodelete)

set_target_properties(TenonRuntimeStatic TenonRuntimeShared PROPERTIES
                      OUTPUT_NAME tenon LINKER_LANGUAGE CXX)
