tenon_library(TenonDim HEADERS PLAIN USES TenonSupport)
