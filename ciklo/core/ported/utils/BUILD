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
    name = "arithmetic",
    srcs = ["arithmetic.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:errors",
        "//ciklo/core/layers:linear",
        "//ciklo/core/ported/utils:__init__",
        "//ciklo/core/ported/utils:shaping",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "asserts",
    srcs = ["asserts.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/ported/builders:meta",
        "//ciklo/core/ported/utils:__init__",
        "//ciklo/core/ported/utils:nests",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:step_context",
        "//ciklo/core/tensors:checks",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "clusters",
    srcs = ["clusters.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:context",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:validation",
        "//ciklo/core/ported/utils:__init__",
        "//ciklo/core/ported/utils:thread_state",
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "collecting",
    srcs = ["collecting.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/ported/utils:__init__",
        "//ciklo/core/ported/utils:thread_state",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:accumulator",
        "//ciklo/core/state:step_context",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "control_flow",
    srcs = ["control_flow.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:errors",
        "//ciklo/core/ported/utils:__init__",
        "//ciklo/core/ported/utils:nests",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:accumulator",
        "//ciklo/core/state:step_context",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "debugging",
    srcs = ["debugging.py"],
    deps = [
        "//ciklo/core/ported/utils:__init__",
        "//ciklo/core/ported/utils:nests",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:step_context",
        "//ciklo/core/tensors:checks",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "functions",
    srcs = ["functions.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/ported/utils:__init__",
        "//ciklo/core/ported/utils:nests",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:accumulator",
        "//ciklo/core/state:step_context",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "gradients",
    srcs = ["gradients.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/ported/utils:__init__",
        "//ciklo/core/ported/utils:arithmetic",
        "//ciklo/core/ported/utils:nests",
        "//ciklo/core/ported/utils:thread_state",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/tensors:checks",
        "//ciklo/core/tensors:shapes",
        "//ciklo/core/training:optimizer",
        "//ciklo/core/training:sparse",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "host",
    srcs = ["host.py"],
    deps = [
        "//ciklo/core/ported/utils:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "losses",
    srcs = ["losses.py"],
    deps = [
        "//ciklo/core/ported/utils:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "modes",
    srcs = ["modes.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/ported/utils:__init__",
        "//ciklo/core/ported/utils:thread_state",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:step_context",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "nests",
    srcs = ["nests.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/ported/utils:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "random_ops",
    srcs = ["random_ops.py"],
    deps = [
        "//ciklo/core/ported/utils:__init__",
        "//ciklo/core/ported/utils:seeds",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:randomness",
        "//ciklo/core/state:step_context",
        "//ciklo/core/tensors:checks",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "seeds",
    srcs = ["seeds.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:errors",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/utils:__init__",
        "//ciklo/core/ported/utils:thread_state",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:noise",
        "//ciklo/core/state:randomness",
        "//ciklo/core/state:step_context",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "sequences",
    srcs = ["sequences.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/ported/utils:__init__",
        "//ciklo/core/ported/utils:asserts",
        "//ciklo/core/ported/utils:shaping",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/tensors:checks",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "shaping",
    srcs = ["shaping.py"],
    deps = [
        "//ciklo/core/ported/builders:symbols",
        "//ciklo/core/ported/utils:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "tf_names",
    srcs = ["tf_names.py"],
    deps = [
        "//ciklo/core/ported/utils:__init__",
        "//ciklo/core/ported/utils:control_flow",
        "//ciklo/core/ported/utils:nests",
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "thread_state",
    srcs = ["thread_state.py"],
    deps = [
        "//ciklo/core/ported/utils:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "weights",
    srcs = ["weights.py"],
    deps = [
        "//ciklo/core/base:context",
        "//ciklo/core/base:errors",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/ported/utils:__init__",
        "//ciklo/core/ported/utils:arithmetic",
        "//ciklo/core/ported/utils:shaping",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:naming",
        "//ciklo/core/state:sharding",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/state:weight_init",
        "//ciklo:__init__",
    ],
)
