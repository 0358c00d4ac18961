# Defaults for a build without a preset, such as pip's: LLVM 22 as the prefix, and its clang.

if(NOT CMAKE_CXX_COMPILER)
  find_program(TENON_LLVM_CONFIG NAMES llvm-config-22 llvm-config)
  if(TENON_LLVM_CONFIG)
    execute_process(COMMAND ${TENON_LLVM_CONFIG} --prefix OUTPUT_VARIABLE prefix
                    OUTPUT_STRIP_TRAILING_WHITESPACE)
    set(MLIR_ROOT ${prefix} CACHE PATH "The prefix of MLIR 22")
    if(EXISTS ${prefix}/bin/clang++)
      set(CMAKE_C_COMPILER ${prefix}/bin/clang)
      set(CMAKE_CXX_COMPILER ${prefix}/bin/clang++)
    endif()
  endif()
endif()
