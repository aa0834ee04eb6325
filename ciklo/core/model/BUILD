# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/core/audio:__subpackages__",
        "//ciklo/core/data:__subpackages__",
        "//ciklo/core/decoding:__subpackages__",
        "//ciklo/core/inputs:__subpackages__",
        "//ciklo/core/layers:__subpackages__",
        "//ciklo/core/model:__subpackages__",
        "//ciklo/core/ported:__subpackages__",
        "//ciklo/core/scoring:__subpackages__",
        "//ciklo/core/summaries:__subpackages__",
        "//ciklo/core/task:__subpackages__",
        "//ciklo/core/testing:__subpackages__",
        "//ciklo/core/text:__subpackages__",
        "//ciklo/core/training:__subpackages__",
        "//ciklo/core:__pkg__",
        "//ciklo/executors:__subpackages__",
        "//ciklo/params:__subpackages__",
        "//ciklo/tasks:__subpackages__",
        "//ciklo/tools:__subpackages__",
        "//ciklo:__pkg__",
        "//tests:__subpackages__",
    ],
)

py_library(
    name = "__init__",
    srcs = ["__init__.py"],
    deps = ["//ciklo:__init__"],
)

py_library(
    name = "base_layer",
    srcs = ["base_layer.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:context",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:validation",
        "//ciklo/core/model:__init__",
        "//ciklo/core/model:by_hand",
        "//ciklo/core/state:accumulator",
        "//ciklo/core/state:as_eager",
        "//ciklo/core/state:naming",
        "//ciklo/core/state:noise",
        "//ciklo/core/state:randomness",
        "//ciklo/core/state:sharding",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/state:weight_init",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "by_hand",
    srcs = ["by_hand.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/model:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "model_analysis",
    srcs = ["model_analysis.py"],
    deps = [
        "//ciklo/core/model:__init__",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:variables",
        "//ciklo:__init__",
    ],
)
