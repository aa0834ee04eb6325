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
    name = "adapted",
    srcs = ["adapted.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/ported/layers:multitask",
        "//ciklo/core/ported/transformer:__init__",
        "//ciklo/core/ported/transformer:time_major",
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "blocks",
    srcs = ["blocks.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:masks",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:normalization",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/attention:heads",
        "//ciklo/core/ported/attention:merging",
        "//ciklo/core/ported/transformer:__init__",
        "//ciklo/core/ported/transformer:sources",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "conditional",
    srcs = ["conditional.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:linear",
        "//ciklo/core/layers:normalization",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/layers:gates",
        "//ciklo/core/ported/transformer:__init__",
        "//ciklo/core/ported/transformer:blocks",
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "evolved",
    srcs = ["evolved.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:conv",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:linear",
        "//ciklo/core/layers:normalization",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/layers:convolutions",
        "//ciklo/core/ported/layers:gates",
        "//ciklo/core/ported/transformer:__init__",
        "//ciklo/core/ported/transformer:blocks",
        "//ciklo/core/ported/transformer:time_major",
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "feed_forward",
    srcs = ["feed_forward.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:sublayers",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:normalization",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/builders:symbols",
        "//ciklo/core/ported/layers:norms",
        "//ciklo/core/ported/sharded:models",
        "//ciklo/core/ported/transformer:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/ported:unbuilt",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "funnel",
    srcs = ["funnel.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:linear",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/transformer:__init__",
        "//ciklo/core/ported/transformer:plumbing",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:checks",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "plumbing",
    srcs = ["plumbing.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:validation",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/transformer:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:sharding",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:padding",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "relative",
    srcs = ["relative.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:local",
        "//ciklo/core/layers/attention:masks",
        "//ciklo/core/layers/attention:multi_headed",
        "//ciklo/core/layers/attention:transformer",
        "//ciklo/core/ported/layers:embeddings",
        "//ciklo/core/ported/transformer:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "sources",
    srcs = ["sources.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:sublayers",
        "//ciklo/core/layers/attention:transformer",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/transformer:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "stacked",
    srcs = ["stacked.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:masks",
        "//ciklo/core/layers/attention:transformer",
        "//ciklo/core/layers:normalization",
        "//ciklo/core/layers:stacks",
        "//ciklo/core/ported/transformer:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:passes",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "summarising",
    srcs = ["summarising.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:embedding",
        "//ciklo/core/layers:linear",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/attention:heads",
        "//ciklo/core/ported/transformer:__init__",
        "//ciklo/core/ported/utils:collecting",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:weight_init",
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
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:sublayers",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/transformer:__init__",
        "//ciklo/core/ported/transformer:blocks",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "windows",
    srcs = ["windows.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:local",
        "//ciklo/core/layers/attention:masks",
        "//ciklo/core/ported/transformer:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/tensors:checks",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)
