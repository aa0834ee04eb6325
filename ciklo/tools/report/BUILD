# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/tools:__subpackages__",
        "//ciklo:__pkg__",
        "//tests:__subpackages__",
    ],
)

py_library(
    name = "__init__",
    srcs = ["__init__.py"],
    deps = [
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "charts",
    srcs = ["charts.py"],
    deps = [
        "//ciklo/core/summaries:plot",
        "//ciklo/tools/report:__init__",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "page",
    srcs = ["page.py"],
    deps = [
        "//ciklo/executors/jobs:throughput",
        "//ciklo/tools/report:__init__",
        "//ciklo/tools/report:charts",
        "//ciklo/tools/report:reading",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "reading",
    srcs = ["reading.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/config:literals",
        "//ciklo/core/summaries:clips",
        "//ciklo/core/text:lines",
        "//ciklo/executors/storage:logdir",
        "//ciklo/executors/storage:scores",
        "//ciklo/tools/report:__init__",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)
