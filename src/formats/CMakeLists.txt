find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
tenon_library(TenonFormats HEADERS MLIR USES TenonSupport MLIR)
target_link_libraries(TenonFormats PRIVATE TenonAbi)
target_include_directories(TenonFormats SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
