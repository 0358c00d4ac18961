tenon_library(TenonSupport HEADERS PLAIN USES LLVM)
