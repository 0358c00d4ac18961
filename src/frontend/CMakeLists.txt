# Rules see no MLIR, and so get the light precompiled header.
tenon_library(TenonScopes HEADERS MLIR FOLDERS scopes USES TenonCore)
tenon_library(TenonRules HEADERS PLAIN FOLDERS ops onnx aten USES TenonScopes TenonFormats)
tenon_library(TenonFrontend HEADERS MLIR FOLDERS importer USES TenonRules TenonInterpreter)
