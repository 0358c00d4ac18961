# Puts the archives of LLVM and MLIR in the place of their shared libraries. lld's own targets name
# those too, so each becomes a linker script, from which the linker takes what it needs.

function(tenon_replace_library target)
  string(MAKE_C_IDENTIFIER ${target} name)
  set(script ${PROJECT_BINARY_DIR}/static/lib${name}.so)
  list(JOIN ARGN "\"\n  \"" archives)
  file(CONFIGURE OUTPUT ${script} CONTENT "GROUP(\n  \"${archives}\"\n)\n" @ONLY)
  set_target_properties(${target} PROPERTIES IMPORTED_CONFIGURATIONS RELEASE
                                             IMPORTED_LOCATION_RELEASE ${script})
endfunction()

# lld refers to every back end and plug-in that LLVM was built with, though only to optimise
# bitcode. Empty functions keep out all that Tenon does not call itself.
set(stubs "void getPollyPluginInfo() {}\n")
foreach(back_end ${LLVM_TARGETS_TO_BUILD})
  set(parts AsmParser)
  if(NOT back_end MATCHES "^(X86|AArch64)$")
    list(APPEND parts Target TargetInfo TargetMC AsmPrinter)
  endif()
  foreach(part ${parts})
    string(APPEND stubs "extern \"C\" void LLVMInitialize${back_end}${part}() {}\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/static/Stubs.cpp CONTENT "${stubs}")
add_library(TenonStubs OBJECT ${PROJECT_BINARY_DIR}/static/Stubs.cpp)

find_library(TENON_ZSTD_ARCHIVE libzstd.a REQUIRED)
file(GLOB llvm_archives ${LLVM_LIBRARY_DIR}/libLLVM*.a)
file(GLOB mlir_archives ${LLVM_LIBRARY_DIR}/libMLIR*.a)
tenon_replace_library(LLVM ${llvm_archives})
tenon_replace_library(MLIR ${mlir_archives})
tenon_replace_library(zstd::libzstd_shared ${TENON_ZSTD_ARCHIVE})
