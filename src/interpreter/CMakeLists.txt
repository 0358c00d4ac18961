tenon_library(TenonInterpreter HEADERS MLIR USES TenonCore)
