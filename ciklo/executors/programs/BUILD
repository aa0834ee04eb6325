# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/executors/export:__subpackages__",
        "//ciklo/executors/jobs:__subpackages__",
        "//ciklo/executors/programs:__subpackages__",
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
    name = "base",
    srcs = ["base.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo/core/task:base_model",
        "//ciklo/core/task:experiment",
        "//ciklo/core/task:hooks",
        "//ciklo/core/training:update",
        "//ciklo/executors/base:graph_ops",
        "//ciklo/executors/base:memory",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/engine:choice",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/inputs:joined",
        "//ciklo/executors/inputs:source",
        "//ciklo/executors/inputs:streams",
        "//ciklo/executors/programs:__init__",
        "//ciklo/executors/programs:fitting",
        "//ciklo/executors/programs:results",
        "//ciklo/executors/tracing:batches",
        "//ciklo/executors/tracing:steps",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "fitting",
    srcs = ["fitting.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:mesh",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/state:layouts",
        "//ciklo/core/state:specs",
        "//ciklo/executors/programs:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "mixing",
    srcs = ["mixing.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/state:variables",
        "//ciklo/core/task:multitask",
        "//ciklo/core/training:task_scheduler",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/programs:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "multitask",
    srcs = ["multitask.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/state:variables",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo/core/task:experiment",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/inputs:streams",
        "//ciklo/executors/programs:__init__",
        "//ciklo/executors/programs:base",
        "//ciklo/executors/programs:mixing",
        "//ciklo/executors/programs:results",
        "//ciklo/executors/programs:training",
        "//ciklo/executors/storage:provenance",
        "//ciklo/executors/tracing:batches",
        "//ciklo/executors/tracing:switch",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "occupancy",
    srcs = ["occupancy.py"],
    deps = [
        "//ciklo/core/layers:stacks",
        "//ciklo/core/state:layouts",
        "//ciklo/core/state:pipeline",
        "//ciklo/core/state:variables",
        "//ciklo/executors/base:memory",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/programs:__init__",
        "//ciklo/executors/programs:multitask",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "results",
    srcs = ["results.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo/core/tensors:checks",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/programs:__init__",
        "//ciklo/executors/tracing:batches",
        "//ciklo/executors/tracing:loop",
        "//ciklo/executors/tracing:steps",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "scoring",
    srcs = ["scoring.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/data:fingerprint",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:variables",
        "//ciklo/core/task:base_model",
        "//ciklo/core/task:experiment",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/inputs:prefetch",
        "//ciklo/executors/inputs:streams",
        "//ciklo/executors/programs:__init__",
        "//ciklo/executors/programs:base",
        "//ciklo/executors/programs:results",
        "//ciklo/executors/tracing:batches",
        "//ciklo/executors/tracing:steps",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "training",
    srcs = ["training.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:host_field",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:validation",
        "//ciklo/core/data:fingerprint",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo/core/task:base_model",
        "//ciklo/core/task:experiment",
        "//ciklo/core/training:bad_steps",
        "//ciklo/core/training:update",
        "//ciklo/executors/base:graph_ops",
        "//ciklo/executors/base:memory",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/inputs:prefetch",
        "//ciklo/executors/inputs:shares",
        "//ciklo/executors/inputs:source",
        "//ciklo/executors/inputs:streams",
        "//ciklo/executors/programs:__init__",
        "//ciklo/executors/programs:base",
        "//ciklo/executors/programs:results",
        "//ciklo/executors/programs:scoring",
        "//ciklo/executors/storage:provenance",
        "//ciklo/executors/storage:teacher",
        "//ciklo/executors/tracing:batches",
        "//ciklo/executors/tracing:costs",
        "//ciklo/executors/tracing:loop",
        "//ciklo/executors/tracing:steps",
        "//ciklo:__init__",
    ],
)
