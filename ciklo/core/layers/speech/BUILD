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
    name = "augmentation",
    srcs = ["augmentation.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/speech:__init__",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:randomness",
        "//ciklo/core/state:step_context",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "conformer",
    srcs = ["conformer.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:multi_headed",
        "//ciklo/core/layers/attention:sublayers",
        "//ciklo/core/layers/speech:__init__",
        "//ciklo/core/layers/speech:lconv",
        "//ciklo/core/layers:normalization",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:passes",
        "//ciklo/core/state:recompute",
        "//ciklo/core/state:step_context",
        "//ciklo/core/summaries:plot",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "lconv",
    srcs = ["lconv.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/speech:__init__",
        "//ciklo/core/layers:activations",
        "//ciklo/core/layers:depthwise",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:group_norm",
        "//ciklo/core/layers:linear",
        "//ciklo/core/layers:normalization",
        "//ciklo/core/layers:padded_conv",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/tensors:padding",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "speed",
    srcs = ["speed.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/speech:__init__",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:randomness",
        "//ciklo/core/tensors:resampling",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "subsampling",
    srcs = ["subsampling.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/speech:__init__",
        "//ciklo/core/layers:conv",
        "//ciklo/core/layers:linear",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/tensors:checks",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo/core/tensors:streams",
        "//ciklo:__init__",
    ],
)
