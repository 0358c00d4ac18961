tenon_library(TenonCpu HEADERS MLIR USES TenonFusion TenonArtifact TenonAbi lldELF lldCommon)
