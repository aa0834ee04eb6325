# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/core/audio:__subpackages__",
        "//ciklo/core/data:__subpackages__",
        "//ciklo/core/inputs:__subpackages__",
        "//ciklo/core/layers:__subpackages__",
        "//ciklo/core/ported:__subpackages__",
        "//ciklo/core/scoring:__subpackages__",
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
    name = "attending",
    srcs = ["attending.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:additive",
        "//ciklo/core/layers/recurrent:__init__",
        "//ciklo/core/layers/recurrent:cells",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:scan",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "cells",
    srcs = ["cells.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/recurrent:__init__",
        "//ciklo/core/layers/recurrent:stepping",
        "//ciklo/core/layers:linear",
        "//ciklo/core/layers:pruned",
        "//ciklo/core/layers:quantizable",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:randomness",
        "//ciklo/core/state:weight_init",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "first_states",
    srcs = ["first_states.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/recurrent:__init__",
        "//ciklo/core/state:randomness",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "rnns",
    srcs = ["rnns.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/recurrent:__init__",
        "//ciklo/core/layers/recurrent:cells",
        "//ciklo/core/layers/recurrent:stepping",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:quantizable",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:scan",
        "//ciklo/core/tensors:fused",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "stepping",
    srcs = ["stepping.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/recurrent:__init__",
        "//ciklo/core/layers/recurrent:first_states",
        "//ciklo/core/layers:linear",
        "//ciklo/core/layers:quantizable",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:randomness",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:padding",
        "//ciklo:__init__",
    ],
)
