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
    name = "attending",
    srcs = ["attending.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:additive",
        "//ciklo/core/layers/recurrent:cells",
        "//ciklo/core/layers/recurrent:rnns",
        "//ciklo/core/layers/recurrent:stepping",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/recurrent:__init__",
        "//ciklo/core/ported/recurrent:loop",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "augmented",
    srcs = ["augmented.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/recurrent:cells",
        "//ciklo/core/ported/recurrent:__init__",
        "//ciklo/core/ported/recurrent:embedding_steps",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/tensors:checks",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "choosing",
    srcs = ["choosing.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:validation",
        "//ciklo/core/layers/recurrent:rnns",
        "//ciklo/core/ported/recurrent:__init__",
        "//ciklo/core/ported/recurrent:sequences",
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "clipping",
    srcs = ["clipping.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/recurrent:stepping",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/recurrent:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:step_context",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "embedding_steps",
    srcs = ["embedding_steps.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:embedding",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/recurrent:__init__",
        "//ciklo/core/ported/recurrent:loop",
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "grouped",
    srcs = ["grouped.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/recurrent:cells",
        "//ciklo/core/ported/recurrent:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "loop",
    srcs = ["loop.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/ported/recurrent:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:passes",
        "//ciklo/core/state:scan",
        "//ciklo/core/state:step_context",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "lstms",
    srcs = ["lstms.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/recurrent:cells",
        "//ciklo/core/layers/recurrent:stepping",
        "//ciklo/core/layers:normalization",
        "//ciklo/core/ported/recurrent:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:variables",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "multi_source",
    srcs = ["multi_source.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:additive",
        "//ciklo/core/ported/attention:merging",
        "//ciklo/core/ported/recurrent:__init__",
        "//ciklo/core/ported/recurrent:attending",
        "//ciklo/core/ported/recurrent:loop",
        "//ciklo/core/ported/recurrent:sequences",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "pooling",
    srcs = ["pooling.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/recurrent:cells",
        "//ciklo/core/layers/recurrent:stepping",
        "//ciklo/core/layers:linear",
        "//ciklo/core/ported/recurrent:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:weight_init",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "sequences",
    srcs = ["sequences.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:validation",
        "//ciklo/core/layers/recurrent:cells",
        "//ciklo/core/layers/recurrent:rnns",
        "//ciklo/core/layers:quantizable",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/recurrent:__init__",
        "//ciklo/core/ported/recurrent:pooling",
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)
