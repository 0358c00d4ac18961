tenon_library(TenonDebug HEADERS MLIR USES TenonDriver)
