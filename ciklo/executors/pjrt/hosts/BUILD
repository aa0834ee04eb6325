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
    deps = [
        "//ciklo/executors/pjrt:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "follower",
    srcs = ["follower.py"],
    deps = [
        "//ciklo/executors/base:bundles",
        "//ciklo/executors/base:graph_ops",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/pjrt/hosts:__init__",
        "//ciklo/executors/pjrt/hosts:link",
        "//ciklo/executors/pjrt/hosts:party",
        "//ciklo/executors/pjrt/hosts:recipes",
        "//ciklo/executors/pjrt:__init__",
        "//ciklo/executors/pjrt:compiling",
        "//ciklo/executors/pjrt:machine",
        "//ciklo/executors/pjrt:shards",
        "//ciklo/executors/tracing:batches",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "leader",
    srcs = ["leader.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/executors/base:bundle_writing",
        "//ciklo/executors/base:bundles",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/pjrt/hosts:__init__",
        "//ciklo/executors/pjrt/hosts:link",
        "//ciklo/executors/pjrt/hosts:party",
        "//ciklo/executors/pjrt/hosts:recipes",
        "//ciklo/executors/pjrt:__init__",
        "//ciklo/executors/pjrt:compiling",
        "//ciklo/executors/pjrt:grid",
        "//ciklo/executors/pjrt:machine",
        "//ciklo/executors/pjrt:shards",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "link",
    srcs = ["link.py"],
    deps = [
        "//ciklo/executors/pjrt/hosts:__init__",
        "//ciklo/executors/pjrt:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "meeting",
    srcs = ["meeting.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/executors/pjrt/hosts:__init__",
        "//ciklo/executors/pjrt/hosts:link",
        "//ciklo/executors/pjrt/hosts:party",
        "//ciklo/executors/pjrt:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "party",
    srcs = ["party.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/pjrt/hosts:__init__",
        "//ciklo/executors/pjrt/hosts:link",
        "//ciklo/executors/pjrt:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "recipes",
    srcs = ["recipes.py"],
    deps = [
        "//ciklo/core/state:first_values",
        "//ciklo/core/state:lazy",
        "//ciklo/executors/base:bundles",
        "//ciklo/executors/pjrt/hosts:__init__",
        "//ciklo/executors/pjrt:__init__",
        "//ciklo:__init__",
    ],
)
