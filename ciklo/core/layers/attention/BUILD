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
    name = "additive",
    srcs = ["additive.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:__init__",
        "//ciklo/core/layers/attention:time_major",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:linear",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "blocks",
    srcs = ["blocks.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:target",
        "//ciklo/core/layers/attention:__init__",
        "//ciklo/core/layers/attention:masks",
        "//ciklo/core/state:step_context",
        "//ciklo/core/tensors:fused",
        "//ciklo/core/tensors:islands",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "conventions",
    srcs = ["conventions.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/decoding:caches",
        "//ciklo/core/layers/attention:__init__",
        "//ciklo/core/model:base_layer",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "droppath",
    srcs = ["droppath.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:__init__",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/model:base_layer",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "forms",
    srcs = ["forms.py"],
    deps = [
        "//ciklo/core/layers/attention:__init__",
        "//ciklo/core/layers/attention:blocks",
        "//ciklo/core/layers/attention:kernel",
        "//ciklo/core/layers/attention:masks",
        "//ciklo/core/model:base_layer",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "kernel",
    srcs = ["kernel.py"],
    deps = [
        "//ciklo/core/base:marks",
        "//ciklo/core/base:target",
        "//ciklo/core/config:validation",
        "//ciklo/core/layers/attention:__init__",
        "//ciklo/core/layers/attention:masks",
        "//ciklo/core/state:layouts",
        "//ciklo/core/state:step_context",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "local",
    srcs = ["local.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:__init__",
        "//ciklo/core/layers/attention:multi_headed",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "masks",
    srcs = ["masks.py"],
    deps = [
        "//ciklo/core/layers/attention:__init__",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "multi_headed",
    srcs = ["multi_headed.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/decoding:caches",
        "//ciklo/core/layers/attention:__init__",
        "//ciklo/core/layers/attention:blocks",
        "//ciklo/core/layers/attention:conventions",
        "//ciklo/core/layers/attention:forms",
        "//ciklo/core/layers/attention:kernel",
        "//ciklo/core/layers/attention:masks",
        "//ciklo/core/layers/attention:projections",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:embedding",
        "//ciklo/core/layers:quantizable",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:fused",
        "//ciklo/core/tensors:islands",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo/core/tensors:streams",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "projections",
    srcs = ["projections.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:__init__",
        "//ciklo/core/layers:adapters",
        "//ciklo/core/layers:linear",
        "//ciklo/core/layers:pruned",
        "//ciklo/core/layers:quantizable",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "rotary",
    srcs = ["rotary.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:__init__",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "sublayers",
    srcs = ["sublayers.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:validation",
        "//ciklo/core/layers/attention:__init__",
        "//ciklo/core/layers/attention:conventions",
        "//ciklo/core/layers/attention:droppath",
        "//ciklo/core/layers/attention:local",
        "//ciklo/core/layers/attention:masks",
        "//ciklo/core/layers/attention:multi_headed",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:experts",
        "//ciklo/core/layers:linear",
        "//ciklo/core/layers:normalization",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "time_major",
    srcs = ["time_major.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:__init__",
        "//ciklo/core/layers/attention:masks",
        "//ciklo/core/layers:quantizable",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "transformer",
    srcs = ["transformer.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/decoding:caches",
        "//ciklo/core/layers/attention:__init__",
        "//ciklo/core/layers/attention:conventions",
        "//ciklo/core/layers/attention:sublayers",
        "//ciklo/core/layers:normalization",
        "//ciklo/core/layers:stacks",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:passes",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)
