# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/executors/engine:__subpackages__",
        "//ciklo/executors/export:__subpackages__",
        "//ciklo/executors/inputs:__subpackages__",
        "//ciklo/executors/jobs:__subpackages__",
        "//ciklo/executors/pjrt:__subpackages__",
        "//ciklo/executors/programs:__subpackages__",
        "//ciklo/executors/session:__subpackages__",
        "//ciklo/executors/storage:__subpackages__",
        "//ciklo/executors/tracing:__subpackages__",
        "//ciklo/executors:__pkg__",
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
    name = "batches",
    srcs = ["batches.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/executors/tracing:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "costs",
    srcs = ["costs.py"],
    deps = [
        "//ciklo/executors/base:graph_ops",
        "//ciklo/executors/tracing:__init__",
        "//ciklo/executors/tracing:steps",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "flops",
    srcs = ["flops.py"],
    deps = [
        "//ciklo/core/base:marks",
        "//ciklo/executors/tracing:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "loop",
    srcs = ["loop.py"],
    deps = [
        "//ciklo/core/state:variables",
        "//ciklo/executors/tracing:__init__",
        "//ciklo/executors/tracing:steps",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "stacks",
    srcs = ["stacks.py"],
    deps = [
        "//ciklo/executors/tracing:__init__",
        "//ciklo/executors/tracing:loop",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "steps",
    srcs = ["steps.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:host_field",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/executors/base:graph_ops",
        "//ciklo/executors/tracing:__init__",
        "//ciklo/executors/tracing:batches",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "switch",
    srcs = ["switch.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/executors/base:graph_ops",
        "//ciklo/executors/base:memory",
        "//ciklo/executors/tracing:__init__",
        "//ciklo/executors/tracing:batches",
        "//ciklo/executors/tracing:loop",
        "//ciklo/executors/tracing:steps",
        "//ciklo:__init__",
    ],
)
