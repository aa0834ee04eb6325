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
    name = "ahead",
    srcs = ["ahead.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:mesh",
        "//ciklo/core/state:layouts",
        "//ciklo/core/state:variables",
        "//ciklo/executors/base:environment",
        "//ciklo/executors/base:slices",
        "//ciklo/executors/engine:choice",
        "//ciklo/executors/pjrt:__init__",
        "//ciklo/executors/pjrt:calls",
        "//ciklo/executors/pjrt:collectives",
        "//ciklo/executors/pjrt:devices",
        "//ciklo/executors/pjrt:engine",
        "//ciklo/executors:process",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "calls",
    srcs = ["calls.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/pjrt:__init__",
        "//ciklo/executors/pjrt:compiling",
        "//ciklo/executors/pjrt:cutting",
        "//ciklo/executors/pjrt:host_session",
        "//ciklo/executors/pjrt:lowering",
        "//ciklo/executors/pjrt:machine",
        "//ciklo/executors/pjrt:state",
        "//ciklo/executors/tracing:batches",
        "//ciklo/executors/tracing:loop",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "collectives",
    srcs = ["collectives.py"],
    deps = [
        "//ciklo/executors/pjrt:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "compiling",
    srcs = ["compiling.py"],
    deps = [
        "//ciklo/core/base:marks",
        "//ciklo/core/base:mesh",
        "//ciklo/executors/base:cache",
        "//ciklo/executors/pjrt:__init__",
        "//ciklo/executors/pjrt:kernels",
        "//ciklo/executors/pjrt:scatters",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "cutting",
    srcs = ["cutting.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/executors/base:graph_ops",
        "//ciklo/executors/engine:choice",
        "//ciklo/executors/pjrt:__init__",
        "//ciklo/executors/tracing:steps",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "devices",
    srcs = ["devices.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:mesh",
        "//ciklo/executors/base:environment",
        "//ciklo/executors/engine:choice",
        "//ciklo/executors/pjrt/hosts:party",
        "//ciklo/executors/pjrt:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "engine",
    srcs = ["engine.py"],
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
        "//ciklo/executors/pjrt/hosts:follower",
        "//ciklo/executors/pjrt/hosts:leader",
        "//ciklo/executors/pjrt:__init__",
        "//ciklo/executors/pjrt:calls",
        "//ciklo/executors/pjrt:devices",
        "//ciklo/executors/pjrt:grid",
        "//ciklo/executors/pjrt:host_session",
        "//ciklo/executors/pjrt:machine",
        "//ciklo/executors/pjrt:state",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "grid",
    srcs = ["grid.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:mesh",
        "//ciklo/core/state:lazy",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/pjrt:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "host_session",
    srcs = ["host_session.py"],
    deps = [
        "//ciklo/core/state:specs",
        "//ciklo/core/state:variables",
        "//ciklo/executors/pjrt:__init__",
        "//ciklo/executors/pjrt:state",
        "//ciklo/executors/session:sessions",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "kernels",
    srcs = ["kernels.py"],
    deps = [
        "//ciklo/core/base:marks",
        "//ciklo/executors/pjrt:__init__",
        "//ciklo/executors/pjrt:scatters",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "lowering",
    srcs = ["lowering.py"],
    deps = [
        "//ciklo/executors/base:cache",
        "//ciklo/executors/base:executables",
        "//ciklo/executors/base:graph_ops",
        "//ciklo/executors/engine:choice",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/pjrt:__init__",
        "//ciklo/executors/pjrt:cutting",
        "//ciklo/executors/tracing:loop",
        "//ciklo/executors/tracing:stacks",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "machine",
    srcs = ["machine.py"],
    deps = [
        "//ciklo/executors/base:cache",
        "//ciklo/executors/pjrt:__init__",
        "//ciklo/executors/pjrt:compiling",
        "//ciklo/executors/pjrt:grid",
        "//ciklo/executors/pjrt:shards",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "scatters",
    srcs = ["scatters.py"],
    deps = [
        "//ciklo/executors/pjrt:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "shards",
    srcs = ["shards.py"],
    deps = [
        "//ciklo/core/base:mesh",
        "//ciklo/core/state:lazy",
        "//ciklo/executors/base:bundle_writing",
        "//ciklo/executors/base:bundles",
        "//ciklo/executors/pjrt:__init__",
        "//ciklo/executors/pjrt:grid",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "state",
    srcs = ["state.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:mesh",
        "//ciklo/core/state:first_values",
        "//ciklo/core/state:layouts",
        "//ciklo/core/state:lazy",
        "//ciklo/core/state:variables",
        "//ciklo/executors/base:bundle_writing",
        "//ciklo/executors/base:memory",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/pjrt:__init__",
        "//ciklo/executors/pjrt:shards",
        "//ciklo/executors/session:sessions",
        "//ciklo:__init__",
    ],
)
