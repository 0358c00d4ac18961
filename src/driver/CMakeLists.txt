tenon_library(TenonDriver HEADERS MLIR USES TenonFrontend TenonCpu TenonExporters)
