# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/core/ported:__subpackages__",
        "//ciklo/core/testing:__subpackages__",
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
    deps = [
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "blocks",
    srcs = ["blocks.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:normalization",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/builders:meta",
        "//ciklo/core/ported/sharded:__init__",
        "//ciklo/core/ported/transformer:evolved",
        "//ciklo/core/ported/transformer:time_major",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:weight_init",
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
        "//ciklo/core/ported/builders:containers",
        "//ciklo/core/ported/builders:meta",
        "//ciklo/core/ported/builders:simple",
        "//ciklo/core/ported/sharded:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:passes",
        "//ciklo/core/state:scan",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "conformers",
    srcs = ["conformers.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/ported/sharded:__init__",
        "//ciklo/core/ported/sharded:models",
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "ends",
    srcs = ["ends.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:embedding",
        "//ciklo/core/layers:softmax",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/builders:meta",
        "//ciklo/core/ported/sharded:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "meshes",
    srcs = ["meshes.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/ported/sharded:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:sharding",
        "//ciklo/core/state:variables",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "models",
    srcs = ["models.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/ported/builders:base",
        "//ciklo/core/ported/layers:labels",
        "//ciklo/core/ported/sharded:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/ported:unbuilt",
        "//ciklo/core/task:base_model",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "transformers",
    srcs = ["transformers.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:validation",
        "//ciklo/core/layers/attention:masks",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/sharded:__init__",
        "//ciklo/core/ported/sharded:blocks",
        "//ciklo/core/ported/sharded:cells",
        "//ciklo/core/ported/sharded:ends",
        "//ciklo/core/ported/transformer:stacked",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)
