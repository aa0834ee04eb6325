# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/executors/base:__subpackages__",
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
    name = "bundle_writing",
    srcs = ["bundle_writing.py"],
    deps = [
        "//ciklo/core/state:lazy",
        "//ciklo/executors/base:__init__",
        "//ciklo/executors/base:bundles",
        "//ciklo/executors/base:memory",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "bundles",
    srcs = ["bundles.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/state:lazy",
        "//ciklo/executors/base:__init__",
        "//ciklo/executors/base:graph_ops",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "cache",
    srcs = ["cache.py"],
    deps = [
        "//ciklo/executors/base:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "environment",
    srcs = ["environment.py"],
    deps = [
        "//ciklo/executors/base:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "executables",
    srcs = ["executables.py"],
    deps = [
        "//ciklo/executors/base:__init__",
        "//ciklo/executors/base:cache",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "failed_writes",
    srcs = ["failed_writes.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/executors/base:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "graph_ops",
    srcs = ["graph_ops.py"],
    deps = [
        "//ciklo/executors/base:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "memory",
    srcs = ["memory.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:hyperparams",
        "//ciklo/executors/base:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "monitor",
    srcs = ["monitor.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/executors/base:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "peaks",
    srcs = ["peaks.py"],
    deps = [
        "//ciklo/executors/base:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "slices",
    srcs = ["slices.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/executors/base:__init__",
        "//ciklo:__init__",
    ],
)
