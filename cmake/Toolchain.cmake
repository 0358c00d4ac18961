# Defaults for a build without a preset, such as pip's: LLVM 22 as the prefix, and its clang.

if(NOT CMAKE_CXX_COMPILER AND NOT CMAKE_TOOLCHAIN_FILE)
  find_program(TENON_LLVM_CONFIG NAMES llvm-config-22 llvm-config)
  if(TENON_LLVM_CONFIG)
    execute_process(COMMAND ${TENON_LLVM_CONFIG} --prefix OUTPUT_VARIABLE prefix
                    OUTPUT_STRIP_TRAILING_WHITESPACE)
    set(MLIR_ROOT ${prefix} CACHE PATH "The prefix of MLIR 22")
    # By the preset's name for it where there is one, since ccache tells compilers by their names.
    find_program(TENON_CLANG NAMES clang++-22 clang++ HINTS ${prefix}/bin)
    if(TENON_CLANG)
      set(CMAKE_C_COMPILER ${prefix}/bin/clang)
      set(CMAKE_CXX_COMPILER ${TENON_CLANG})
    endif()
  endif()
endif()
