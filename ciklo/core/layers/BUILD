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
    visibility = ["//visibility:public"],
    deps = [
        "//ciklo/core/layers/attention:rotary",
        "//ciklo/core/layers:adapters",
        "//ciklo/core/layers:conv",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:embedding",
        "//ciklo/core/layers:experts",
        "//ciklo/core/layers:linear",
        "//ciklo/core/layers:memory",
        "//ciklo/core/layers:normalization",
        "//ciklo/core/layers:pooling",
        "//ciklo/core/layers:softmax",
        "//ciklo/core/ported/layers:convolutions",
        "//ciklo/core/ported/layers:embeddings",
        "//ciklo/core/ported/layers:frames",
        "//ciklo/core/ported/layers:gates",
        "//ciklo/core/ported/layers:hashed",
        "//ciklo/core/ported/layers:labels",
        "//ciklo/core/ported/layers:multitask",
        "//ciklo/core/ported/layers:norm_tracker",
        "//ciklo/core/ported/layers:norms",
        "//ciklo/core/ported/layers:plain",
        "//ciklo/core/ported/layers:single_shard",
        "//ciklo/core/ported/layers:softmaxes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "activations",
    srcs = ["activations.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/tensors:fused",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "adapters",
    srcs = ["adapters.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:validation",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:variables",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:fused",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "chunks",
    srcs = ["chunks.py"],
    deps = [
        "//ciklo/core/state:scan",
        "//ciklo/core/tensors:fused",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "conv",
    srcs = ["conv.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/base:target",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:activations",
        "//ciklo/core/layers:linear",
        "//ciklo/core/layers:normalization",
        "//ciklo/core/layers:pruned",
        "//ciklo/core/layers:quantizable",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo/core/tensors:spectral",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "depthwise",
    srcs = ["depthwise.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:padded_conv",
        "//ciklo/core/layers:quantizable",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "dropout",
    srcs = ["dropout.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:validation",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/model:by_hand",
        "//ciklo/core/state:randomness",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "embedding",
    srcs = ["embedding.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:pruned",
        "//ciklo/core/layers:quantizable",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:checks",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "experts",
    srcs = ["experts.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:activations",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "fake_quant",
    srcs = ["fake_quant.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:qdomain",
        "//ciklo/core/state:accumulator",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "group_norm",
    srcs = ["group_norm.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/model:by_hand",
        "//ciklo/core/state:variables",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo/core/tensors:streams",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "integer",
    srcs = ["integer.py"],
    deps = [
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:validation",
        "//ciklo/core/layers:fake_quant",
        "//ciklo/core/layers:pruned",
        "//ciklo/core/layers:qdomain",
        "//ciklo/core/layers:quantizable",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "linear",
    srcs = ["linear.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:activations",
        "//ciklo/core/layers:adapters",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:normalization",
        "//ciklo/core/layers:pruned",
        "//ciklo/core/layers:quantizable",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:fused",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "memory",
    srcs = ["memory.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/state:weight_init",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "normalization",
    srcs = ["normalization.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/base:target",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/model:by_hand",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:fused",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "padded_conv",
    srcs = ["padded_conv.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:checks",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo/core/tensors:streams",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "pooling",
    srcs = ["pooling.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:conv",
        "//ciklo/core/layers:quantizable",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "pruned",
    srcs = ["pruned.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:validation",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:variables",
        "//ciklo/core/state:weight_init",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "qdomain",
    srcs = ["qdomain.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "quantizable",
    srcs = ["quantizable.py"],
    deps = [
        "//ciklo/core/base:context",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:qdomain",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:variables",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "sampled_loss",
    srcs = ["sampled_loss.py"],
    deps = [
        "//ciklo/core/layers:embedding",
        "//ciklo/core/layers:linear",
        "//ciklo/core/state:randomness",
        "//ciklo/core/tensors:fused",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "softmax",
    srcs = ["softmax.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/base:target",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:chunks",
        "//ciklo/core/layers:embedding",
        "//ciklo/core/layers:linear",
        "//ciklo/core/layers:pruned",
        "//ciklo/core/layers:quantizable",
        "//ciklo/core/layers:sampled_loss",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:checks",
        "//ciklo/core/tensors:fused",
        "//ciklo/core/tensors:shapes",
        "//ciklo/core/tensors:smoothed_labels",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "stacks",
    srcs = ["stacks.py"],
    deps = [
        "//ciklo/core/base:context",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/base:target",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:accumulator",
        "//ciklo/core/state:naming",
        "//ciklo/core/state:passes",
        "//ciklo/core/state:pipeline",
        "//ciklo/core/state:randomness",
        "//ciklo/core/state:recompute",
        "//ciklo/core/state:scan",
        "//ciklo/core/state:sharding",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo:__init__",
    ],
)
