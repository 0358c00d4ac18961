tenon_library(TenonCpu HEADERS MLIR USES TenonTransforms TenonArtifact TenonAbi lldELF lldCommon)
