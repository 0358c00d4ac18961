import os
from pathlib import Path

import lit.formats

build = Path(lit_config.params["build"])
llvm = Path(lit_config.params["llvm"])

config.name = "Tenon"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = str(build / "tests" / "lit")
# conda-forge keeps FileCheck in libexec.
folders = [build / "bin", llvm / "bin", llvm / "libexec" / "llvm", config.environment["PATH"]]
config.environment["PATH"] = os.pathsep.join(map(str, folders))
