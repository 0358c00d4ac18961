tenon_library(TenonExporters HEADERS MLIR USES TenonFormats TenonTransforms)
