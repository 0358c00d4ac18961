tenon_library(TenonLinalg HEADERS MLIR USES TenonCore)
