# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/executors/jobs:__subpackages__",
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
    name = "context",
    srcs = ["context.py"],
    deps = [
        "//ciklo/core/task:experiment",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/engine:options",
        "//ciklo/executors/jobs:__init__",
        "//ciklo/executors/jobs:profiling",
        "//ciklo/executors/jobs:roles",
        "//ciklo/executors/programs:base",
        "//ciklo/executors/storage:caches",
        "//ciklo/executors/storage:logdir",
        "//ciklo/executors:driver",
        "//ciklo/executors:engines",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "curves",
    srcs = ["curves.py"],
    deps = [
        "//ciklo/core/state:variables",
        "//ciklo/core/training:bad_steps",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/jobs:__init__",
        "//ciklo/executors/jobs:mixture",
        "//ciklo/executors/jobs:throughput",
        "//ciklo/executors/programs:results",
        "//ciklo/executors/programs:training",
        "//ciklo/executors/storage:events",
        "//ciklo/executors/storage:metrics",
        "//ciklo/executors:driver",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "following",
    srcs = ["following.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/inputs:prefetch",
        "//ciklo/executors/inputs:shares",
        "//ciklo/executors/inputs:streams",
        "//ciklo/executors/jobs:__init__",
        "//ciklo/executors/jobs:context",
        "//ciklo/executors/jobs:roles",
        "//ciklo/executors/jobs:supervisor",
        "//ciklo/executors/storage:provenance",
        "//ciklo/executors:engines",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "launch",
    srcs = ["launch.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/task:experiment",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/jobs:__init__",
        "//ciklo/executors/jobs:context",
        "//ciklo/executors/jobs:roles",
        "//ciklo/executors/jobs:side",
        "//ciklo/executors/jobs:supervisor",
        "//ciklo/executors/jobs:training",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "mixture",
    srcs = ["mixture.py"],
    deps = [
        "//ciklo/executors/jobs:__init__",
        "//ciklo/executors/programs:multitask",
        "//ciklo/executors/programs:training",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "plateau",
    srcs = ["plateau.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/state:variables",
        "//ciklo/core/training:early_stop",
        "//ciklo/core/training:schedule",
        "//ciklo/executors/jobs:__init__",
        "//ciklo/executors/jobs:context",
        "//ciklo/executors/programs:multitask",
        "//ciklo/executors/storage:scores",
        "//ciklo/executors:driver",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "profiling",
    srcs = ["profiling.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/executors/jobs:__init__",
        "//ciklo/executors/jobs:trace_names",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "progress",
    srcs = ["progress.py"],
    deps = [
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/jobs:__init__",
        "//ciklo/executors/jobs:throughput",
        "//ciklo/executors/programs:results",
        "//ciklo/executors/programs:training",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "rates",
    srcs = ["rates.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/state:step_context",
        "//ciklo/core/training:learner",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/jobs:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "recorder",
    srcs = ["recorder.py"],
    deps = [
        "//ciklo/core/base:files",
        "//ciklo/core/data:fingerprint",
        "//ciklo/core/state:lazy",
        "//ciklo/executors/jobs:__init__",
        "//ciklo/executors/jobs:context",
        "//ciklo/executors/programs:results",
        "//ciklo/executors/programs:scoring",
        "//ciklo/executors/storage:best",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/executors/storage:events",
        "//ciklo/executors/storage:metrics",
        "//ciklo/executors/storage:outdated",
        "//ciklo/executors/storage:scores",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "resume",
    srcs = ["resume.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/state:variables",
        "//ciklo/executors/jobs:__init__",
        "//ciklo/executors/programs:training",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/executors/storage:frozen",
        "//ciklo/executors/storage:logdir",
        "//ciklo/executors/storage:metrics",
        "//ciklo/executors/storage:outdated",
        "//ciklo/executors/storage:provenance",
        "//ciklo/executors/storage:scores",
        "//ciklo/executors/storage:warm_start",
        "//ciklo/executors:driver",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "roles",
    srcs = ["roles.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/executors/jobs:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "scheduled",
    srcs = ["scheduled.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/task:experiment",
        "//ciklo/executors/jobs:__init__",
        "//ciklo/executors/programs:scoring",
        "//ciklo/executors:driver",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "settings",
    srcs = ["settings.py"],
    deps = [
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:variables",
        "//ciklo/core/training:optimizer",
        "//ciklo/executors/jobs:__init__",
        "//ciklo/executors/jobs:rates",
        "//ciklo/executors/programs:multitask",
        "//ciklo/executors/programs:training",
        "//ciklo/executors:driver",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "side",
    srcs = ["side.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/model:model_analysis",
        "//ciklo/core/state:variables",
        "//ciklo/core/task:program",
        "//ciklo/executors/base:bundle_writing",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/jobs:__init__",
        "//ciklo/executors/jobs:context",
        "//ciklo/executors/jobs:progress",
        "//ciklo/executors/jobs:recorder",
        "//ciklo/executors/jobs:roles",
        "//ciklo/executors/jobs:trainer_watch",
        "//ciklo/executors/jobs:verdict",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/executors/storage:frozen",
        "//ciklo/executors/storage:logdir",
        "//ciklo/executors/storage:provenance",
        "//ciklo/executors:driver",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "supervisor",
    srcs = ["supervisor.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:progress",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/jobs:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "throughput",
    srcs = ["throughput.py"],
    deps = [
        "//ciklo/executors/base:peaks",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/jobs:__init__",
        "//ciklo/executors/programs:multitask",
        "//ciklo/executors/programs:training",
        "//ciklo/executors/tracing:flops",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "trace_names",
    srcs = ["trace_names.py"],
    deps = [
        "//ciklo/executors/jobs:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "tracking",
    srcs = ["tracking.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/executors/jobs:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "trainer_watch",
    srcs = ["trainer_watch.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/executors/jobs:__init__",
        "//ciklo/executors/jobs:context",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/executors/storage:claim",
        "//ciklo/executors/storage:logdir",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "training",
    srcs = ["training.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/model:model_analysis",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/inputs:source",
        "//ciklo/executors/jobs:__init__",
        "//ciklo/executors/jobs:context",
        "//ciklo/executors/jobs:curves",
        "//ciklo/executors/jobs:mixture",
        "//ciklo/executors/jobs:plateau",
        "//ciklo/executors/jobs:profiling",
        "//ciklo/executors/jobs:progress",
        "//ciklo/executors/jobs:recorder",
        "//ciklo/executors/jobs:resume",
        "//ciklo/executors/jobs:roles",
        "//ciklo/executors/jobs:scheduled",
        "//ciklo/executors/jobs:settings",
        "//ciklo/executors/jobs:throughput",
        "//ciklo/executors/jobs:verdict",
        "//ciklo/executors/programs:base",
        "//ciklo/executors/programs:multitask",
        "//ciklo/executors/programs:occupancy",
        "//ciklo/executors/programs:training",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/executors/storage:claim",
        "//ciklo/executors/storage:events",
        "//ciklo/executors/storage:frozen",
        "//ciklo/executors/storage:logdir",
        "//ciklo/executors/storage:saver",
        "//ciklo/executors:driver",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "verdict",
    srcs = ["verdict.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/state:variables",
        "//ciklo/core/training:learner",
        "//ciklo/executors/jobs:__init__",
        "//ciklo/executors/programs:results",
        "//ciklo/executors/programs:training",
        "//ciklo/executors:driver",
        "//ciklo:__init__",
    ],
)
