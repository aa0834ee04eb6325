# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/executors:__subpackages__",
        "//ciklo/tools:__subpackages__",
        "//ciklo:__pkg__",
        "//tests:__subpackages__",
    ],
)

py_library(
    name = "__init__",
    srcs = ["__init__.py"],
    deps = [
        "//ciklo/core/base:moved",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "driver",
    srcs = ["driver.py"],
    visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/executors/export:__subpackages__",
        "//ciklo/executors/jobs:__subpackages__",
        "//ciklo/executors:__pkg__",
        "//ciklo/tools:__subpackages__",
        "//ciklo:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/state:variables",
        "//ciklo/core/task:experiment",
        "//ciklo/core/task:program",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/engine:options",
        "//ciklo/executors/inputs:streams",
        "//ciklo/executors/programs:base",
        "//ciklo/executors/programs:multitask",
        "//ciklo/executors/programs:results",
        "//ciklo/executors/programs:scoring",
        "//ciklo/executors/programs:training",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/executors/storage:frozen",
        "//ciklo/executors/storage:provenance",
        "//ciklo/executors:engines",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "engines",
    srcs = ["engines.py"],
    visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/executors/export:__subpackages__",
        "//ciklo/executors/inputs:__subpackages__",
        "//ciklo/executors/jobs:__subpackages__",
        "//ciklo/executors/programs:__subpackages__",
        "//ciklo/executors/storage:__subpackages__",
        "//ciklo/executors:__pkg__",
        "//ciklo/tools:__subpackages__",
        "//ciklo:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:mesh",
        "//ciklo/executors/base:environment",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/engine:choice",
        "//ciklo/executors/engine:options",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/pjrt:devices",
        "//ciklo/executors/pjrt:engine",
        "//ciklo/executors/session/devices:device",
        "//ciklo/executors/session/devices:local",
        "//ciklo/executors/session:runtime",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "placement",
    srcs = ["placement.py"],
    visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/executors:__pkg__",
        "//ciklo/tools:__subpackages__",
        "//ciklo:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:mesh",
        "//ciklo/executors/base:environment",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/engine:choice",
        "//ciklo/executors/engine:options",
        "//ciklo/executors/jobs:roles",
        "//ciklo/executors/pjrt/hosts:meeting",
        "//ciklo/executors/pjrt/hosts:party",
        "//ciklo/executors/pjrt:devices",
        "//ciklo/executors/session/devices:cluster_spec",
        "//ciklo/executors/session/devices:local",
        "//ciklo/executors/session/devices:tpu_system",
        "//ciklo/executors/session/devices:workers",
        "//ciklo/executors/storage:logdir",
        "//ciklo/executors:engines",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "process",
    srcs = ["process.py"],
    visibility = [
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
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/executors/base:environment",
        "//ciklo/executors/base:executables",
        "//ciklo:__init__",
    ],
)
