# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = ["//visibility:public"],
)

py_library(
    name = "__init__",
    srcs = ["__init__.py"],
    deps = [
        "//ciklo/core:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "attending",
    srcs = ["attending.py"],
    deps = [
        "//ciklo/core/layers/attention:additive",
        "//ciklo/core/layers/recurrent:__init__",
        "//ciklo/core/layers/recurrent:cells",
        "//ciklo/core/state:scan",
        "//ciklo/core/tensors:shapes",
        "//ciklo/core:__init__",
        "//ciklo/core:base_layer",
        "//ciklo/core:hyperparams",
        "//ciklo/core:nested_map",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "cells",
    srcs = ["cells.py"],
    deps = [
        "//ciklo/core/layers/recurrent:__init__",
        "//ciklo/core/layers:linear",
        "//ciklo/core/state:randomness",
        "//ciklo/core/state:variables",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:padding",
        "//ciklo/core:__init__",
        "//ciklo/core:base_layer",
        "//ciklo/core:hyperparams",
        "//ciklo/core:nested_map",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "rnns",
    srcs = ["rnns.py"],
    deps = [
        "//ciklo/core/layers/recurrent:__init__",
        "//ciklo/core/layers/recurrent:cells",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/state:scan",
        "//ciklo/core/tensors:fused",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo/core:__init__",
        "//ciklo/core:base_layer",
        "//ciklo/core:hyperparams",
        "//ciklo/core:nested_map",
        "//ciklo:__init__",
    ],
)
