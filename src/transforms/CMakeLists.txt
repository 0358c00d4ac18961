tenon_library(TenonTransforms HEADERS MLIR USES TenonCore TenonInterpreter)
