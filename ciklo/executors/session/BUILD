# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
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
    name = "calls",
    srcs = ["calls.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/tensors:islands",
        "//ciklo/executors/base:executables",
        "//ciklo/executors/base:graph_ops",
        "//ciklo/executors/base:memory",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/session/devices:device",
        "//ciklo/executors/session:__init__",
        "//ciklo/executors/session:feeds",
        "//ciklo/executors/session:loop_form",
        "//ciklo/executors/session:sessions",
        "//ciklo/executors/session:state",
        "//ciklo/executors/tracing:batches",
        "//ciklo/executors/tracing:loop",
        "//ciklo/executors/tracing:steps",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "feeds",
    srcs = ["feeds.py"],
    deps = [
        "//ciklo/executors/engine:options",
        "//ciklo/executors/session:__init__",
        "//ciklo/executors/tracing:loop",
        "//ciklo/executors/tracing:stacks",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "loop_form",
    srcs = ["loop_form.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/executors/base:graph_ops",
        "//ciklo/executors/engine:options",
        "//ciklo/executors/session/devices:device",
        "//ciklo/executors/session:__init__",
        "//ciklo/executors/session:feeds",
        "//ciklo/executors/tracing:costs",
        "//ciklo/executors/tracing:steps",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "runtime",
    srcs = ["runtime.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:target",
        "//ciklo/core/state:as_eager",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/executors/base:bundle_writing",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/engine:choice",
        "//ciklo/executors/engine:options",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/session/devices:device",
        "//ciklo/executors/session:__init__",
        "//ciklo/executors/session:calls",
        "//ciklo/executors/session:feeds",
        "//ciklo/executors/session:loop_form",
        "//ciklo/executors/session:sessions",
        "//ciklo/executors/session:state",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "sessions",
    srcs = ["sessions.py"],
    deps = [
        "//ciklo/executors/base:environment",
        "//ciklo/executors/session:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "state",
    srcs = ["state.py"],
    deps = [
        "//ciklo/core/state:lazy",
        "//ciklo/core/state:variables",
        "//ciklo/executors/base:bundle_writing",
        "//ciklo/executors/base:memory",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/session:__init__",
        "//ciklo/executors/session:sessions",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "worker",
    srcs = ["worker.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/session/devices:cluster_spec",
        "//ciklo/executors/session/devices:local",
        "//ciklo/executors/session/devices:workers",
        "//ciklo/executors/session:__init__",
        "//ciklo:__init__",
    ],
)
