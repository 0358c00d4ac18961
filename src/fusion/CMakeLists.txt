tenon_library(TenonFusion HEADERS MLIR USES TenonTransforms)
