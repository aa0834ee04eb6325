# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = ["//visibility:public"],
)

py_library(
    name = "__init__",
    srcs = ["__init__.py"],
)

py_library(
    name = "__main__",
    srcs = ["__main__.py"],
    deps = [
        "//benchmarks/accelerator:__init__",
        "//benchmarks/accelerator:lowering",
        "//benchmarks/accelerator:model",
        "//benchmarks/accelerator:replay",
        "//benchmarks/accelerator:rounds",
        "//ciklo/executors:process",
        "//tests/support:small",
    ],
)

py_library(
    name = "bundle",
    srcs = ["bundle.py"],
    deps = [
        "//benchmarks/accelerator:__init__",
        "//ciklo/core/base:mesh",
        "//ciklo/executors/base:cache",
        "//ciklo/executors/pjrt:compiling",
    ],
)

py_library(
    name = "lowering",
    srcs = ["lowering.py"],
    deps = [
        "//benchmarks/accelerator:__init__",
        "//benchmarks/accelerator:bundle",
        "//benchmarks/accelerator:model",
        "//ciklo/core/state:first_values",
        "//ciklo/core/state:variables",
        "//ciklo/core/task:base_model_params",
        "//ciklo/core/task:experiment",
        "//ciklo/core/task:program",
        "//ciklo/core/training:optimizer",
        "//ciklo/core/training:schedule",
        "//ciklo/executors/pjrt:compiling",
        "//ciklo/executors:driver",
        "//ciklo/executors:engines",
        "//ciklo/tasks/lm:gpt2",
        "//ciklo/tasks/lm:synthetic",
    ],
)

py_library(
    name = "model",
    srcs = ["model.py"],
    deps = ["//benchmarks/accelerator:__init__"],
)

py_library(
    name = "pytorch",
    srcs = ["pytorch.py"],
    deps = [
        "//benchmarks/accelerator:__init__",
        "//benchmarks/accelerator:model",
    ],
)

py_library(
    name = "replay",
    srcs = ["replay.py"],
    deps = [
        "//benchmarks/accelerator:__init__",
        "//benchmarks/accelerator:bundle",
    ],
)

py_library(
    name = "rounds",
    srcs = ["rounds.py"],
    deps = [
        "//benchmarks/accelerator:__init__",
        "//benchmarks/accelerator:bundle",
        "//benchmarks/accelerator:model",
        "//benchmarks/accelerator:pytorch",
        "//benchmarks/accelerator:systems",
        "//benchmarks:timing",
        "//ciklo/executors/base:peaks",
    ],
)

py_library(
    name = "systems",
    srcs = ["systems.py"],
    deps = [
        "//benchmarks/accelerator:__init__",
        "//benchmarks/accelerator:bundle",
        "//benchmarks/accelerator:model",
        "//ciklo/executors/pjrt:compiling",
    ],
)
