tenon_library(TenonArtifact HEADERS PLAIN USES TenonSupport TenonAbi)
target_compile_definitions(TenonArtifact PRIVATE TENON_VERSION="${PROJECT_VERSION}")
