import os

import lit.formats

config.name = "host"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.test_exec_root = lit_config.params["build"]
config.environment["PATH"] = os.pathsep.join(
    [lit_config.params["build"], lit_config.params["llvm"], os.environ["PATH"]]
)
