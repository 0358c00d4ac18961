tenon_library(TenonExporters HEADERS MLIR USES TenonTransforms)
