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
    name = "convolutions",
    srcs = ["convolutions.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:conv",
        "//ciklo/core/layers:quantizable",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/layers:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "embeddings",
    srcs = ["embeddings.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:embedding",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/layers:__init__",
        "//ciklo/core/ported/layers:labels",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:weight_init",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "frames",
    srcs = ["frames.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/layers:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "gates",
    srcs = ["gates.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:activations",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:linear",
        "//ciklo/core/layers:normalization",
        "//ciklo/core/layers:quantizable",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/layers:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:randomness",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "hashed",
    srcs = ["hashed.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:activations",
        "//ciklo/core/layers:linear",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/layers:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:weight_init",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "labels",
    srcs = ["labels.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/layers:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:randomness",
        "//ciklo/core/state:step_context",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "multitask",
    srcs = ["multitask.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:activations",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:embedding",
        "//ciklo/core/layers:linear",
        "//ciklo/core/layers:normalization",
        "//ciklo/core/layers:quantizable",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/layers:__init__",
        "//ciklo/core/ported/utils:arithmetic",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "norm_tracker",
    srcs = ["norm_tracker.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/layers:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo/core/tensors:checks",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "norms",
    srcs = ["norms.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:embedding",
        "//ciklo/core/layers:group_norm",
        "//ciklo/core/layers:normalization",
        "//ciklo/core/ported/layers:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:accumulator",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/tensors:checks",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "plain",
    srcs = ["plain.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:activations",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/layers:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "scheduled",
    srcs = ["scheduled.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:fake_quant",
        "//ciklo/core/ported/layers:__init__",
        "//ciklo/core/ported/recurrent:clipping",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:step_context",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "single_shard",
    srcs = ["single_shard.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:embedding",
        "//ciklo/core/ported/builders:simple",
        "//ciklo/core/ported/layers:__init__",
        "//ciklo/core/ported/layers:softmaxes",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "softmaxes",
    srcs = ["softmaxes.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:linear",
        "//ciklo/core/layers:quantizable",
        "//ciklo/core/layers:softmax",
        "//ciklo/core/ported/layers:__init__",
        "//ciklo/core/ported/utils:losses",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)
