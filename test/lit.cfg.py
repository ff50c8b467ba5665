import os

import lit.formats

build = lit_config.params["build"]

config.name = "fpq"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.substitutions.append(("%build", build))
config.substitutions.append(("%docs", os.path.dirname(__file__) + "/../docs"))
config.available_features.add("mlir-" + lit_config.params["mlir_version"])
config.excludes = ["Inputs"]
config.test_exec_root = os.path.join(build, "test")
config.environment["PATH"] = os.pathsep.join(
    [os.path.join(build, "bin"), lit_config.params["llvm"], os.environ["PATH"]]
)
for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS"):
    config.environment[name] = os.environ.get(name, "")
