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
    name = "choice",
    srcs = ["choice.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:mesh",
        "//ciklo/executors/base:environment",
        "//ciklo/executors/engine:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "options",
    srcs = ["options.py"],
    deps = [
        "//ciklo/executors/engine:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "protocol",
    srcs = ["protocol.py"],
    deps = [
        "//ciklo/core/base:target",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/executors/base:bundle_writing",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/engine:__init__",
        "//ciklo/executors/tracing:batches",
        "//ciklo/executors/tracing:loop",
        "//ciklo/executors/tracing:steps",
        "//ciklo:__init__",
    ],
)
