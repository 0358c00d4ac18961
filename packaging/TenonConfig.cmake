# find_package(Tenon) gives the libraries Tenon::runtime, which is static, and
# Tenon::runtime_shared, and the function below.

include(${CMAKE_CURRENT_LIST_DIR}/TenonTargets.cmake)

# tenon_add_model(NAME MODEL [TARGET CPU] [RUNTIME LIBRARY] [OPTIONS FLAG...] [DEPENDS FILE...])
#
# Compiles MODEL into the static library NAME, whose header NAME.h declares tenon_NAME.
#   TARGET   As for `tenon compile`. By default any CPU of the architecture that is built for.
#   RUNTIME  What it links. By default Tenon::runtime.
#   OPTIONS  More flags of `tenon compile`.
#   DEPENDS  More files that it is made from, such as external data.
function(tenon_add_model name model)
  cmake_parse_arguments(PARSE_ARGV 2 ARG "" "TARGET;RUNTIME" "OPTIONS;DEPENDS")
  if(ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "tenon_add_model: unknown arguments: ${ARG_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT ARG_TARGET)
    set(ARG_TARGET ${CMAKE_SYSTEM_PROCESSOR})
  endif()
  if(NOT ARG_RUNTIME)
    set(ARG_RUNTIME Tenon::runtime)
  endif()
  get_filename_component(model "${model}" ABSOLUTE)

  # Only the Python command reads PyTorch's files.
  set(prefix "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../..")
  find_program(TENON_COMPILER tenon-compile HINTS "${prefix}" "${prefix}/bin"
               NO_CMAKE_FIND_ROOT_PATH)
  if(TENON_COMPILER AND NOT model MATCHES "\\.pt2$")
    set(program "${TENON_COMPILER}")
    set(command "${program}")
  else()
    find_program(TENON_COMMAND tenon NO_CMAKE_FIND_ROOT_PATH)
    if(NOT TENON_COMMAND)
      message(FATAL_ERROR "tenon_add_model: compiling ${model} needs the command `tenon`; install "
                          "tenon-compiler, and put it on PATH or set TENON_COMMAND")
    endif()
    set(program "${TENON_COMMAND}")
    set(command "${program}" compile)
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/tenon-models")
  file(MAKE_DIRECTORY "${folder}")
  add_custom_command(OUTPUT "${folder}/${name}.o" "${folder}/${name}.h"
    COMMAND ${command} "${model}" --emit=object "--target=${ARG_TARGET}" ${ARG_OPTIONS}
            -o "${folder}/${name}.o"
    DEPENDS "${model}" "${program}" ${ARG_DEPENDS} COMMENT "Compiling the model ${name}" VERBATIM)
  add_library(${name} STATIC "${folder}/${name}.o" "${folder}/${name}.h")
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  list(FILTER languages INCLUDE REGEX "^(C|CXX)$")
  list(GET languages 0 language)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE ${language})
  target_include_directories(${name} INTERFACE "${folder}")
  target_link_libraries(${name} INTERFACE ${ARG_RUNTIME})
endfunction()
