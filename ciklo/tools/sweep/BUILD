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
    name = "checking",
    srcs = ["checking.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/config:literals",
        "//ciklo/core/state:as_eager",
        "//ciklo/core/state:variables",
        "//ciklo/core/task:experiment",
        "//ciklo/core/task:program",
        "//ciklo/core/training:early_stop",
        "//ciklo/executors/jobs:launch",
        "//ciklo/executors/jobs:roles",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/tools/sweep:__init__",
        "//ciklo/tools/sweep:plan",
        "//ciklo/tools/sweep:ranges",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "children",
    srcs = ["children.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/tools/sweep:__init__",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "command",
    srcs = ["command.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/executors:process",
        "//ciklo/tools/sweep:__init__",
        "//ciklo/tools/sweep:checking",
        "//ciklo/tools/sweep:children",
        "//ciklo/tools/sweep:folder",
        "//ciklo/tools/sweep:plan",
        "//ciklo/tools/sweep:results",
        "//ciklo/tools/sweep:running",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "folder",
    srcs = ["folder.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/tools/sweep:__init__",
        "//ciklo/tools/sweep:plan",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "picture",
    srcs = ["picture.py"],
    deps = [
        "//ciklo/tools/sweep:__init__",
        "//ciklo/tools/sweep:plan",
        "//ciklo/tools/sweep:ranges",
        "//ciklo/tools/sweep:study",
        "//ciklo/tools/sweep:table",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "plan",
    srcs = ["plan.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:literals",
        "//ciklo/tools/sweep:__init__",
        "//ciklo/tools/sweep:ranges",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "ranges",
    srcs = ["ranges.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:literals",
        "//ciklo/tools/sweep:__init__",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "results",
    srcs = ["results.py"],
    deps = [
        "//ciklo/tools/sweep:__init__",
        "//ciklo/tools/sweep:children",
        "//ciklo/tools/sweep:folder",
        "//ciklo/tools/sweep:picture",
        "//ciklo/tools/sweep:plan",
        "//ciklo/tools/sweep:ranges",
        "//ciklo/tools/sweep:study",
        "//ciklo/tools/sweep:table",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "running",
    srcs = ["running.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/tools/sweep:__init__",
        "//ciklo/tools/sweep:children",
        "//ciklo/tools/sweep:folder",
        "//ciklo/tools/sweep:plan",
        "//ciklo/tools/sweep:ranges",
        "//ciklo/tools/sweep:study",
        "//ciklo/tools/sweep:table",
        "//ciklo/tools/sweep:watching",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "study",
    srcs = ["study.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/tools/sweep:__init__",
        "//ciklo/tools/sweep:folder",
        "//ciklo/tools/sweep:plan",
        "//ciklo/tools/sweep:ranges",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "table",
    srcs = ["table.py"],
    deps = [
        "//ciklo/tools/sweep:__init__",
        "//ciklo/tools/sweep:folder",
        "//ciklo/tools/sweep:plan",
        "//ciklo/tools/sweep:ranges",
        "//ciklo/tools/sweep:study",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "watching",
    srcs = ["watching.py"],
    deps = [
        "//ciklo/core/config:literals",
        "//ciklo/tools/sweep:__init__",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)
