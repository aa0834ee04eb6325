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
    name = "advice",
    srcs = ["advice.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/tools/port:__init__",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "checking",
    srcs = ["checking.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/executors:driver",
        "//ciklo/tools/port:__init__",
        "//ciklo/tools/port:project",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "command",
    srcs = ["command.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/tools/port:__init__",
        "//ciklo/tools/port:checking",
        "//ciklo/tools/port:gaps",
        "//ciklo/tools/port:members",
        "//ciklo/tools/port:project",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "gaps",
    srcs = ["gaps.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported:unbuilt",
        "//ciklo/core/task:program",
        "//ciklo/tools/port:__init__",
        "//ciklo/tools/port:advice",
        "//ciklo/tools/port:imports",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "imports",
    srcs = ["imports.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/tools/port:__init__",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "members",
    srcs = ["members.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/inputs:base_input_generator",
        "//ciklo/core/task:hooks",
        "//ciklo/core/task:lacking",
        "//ciklo/tools/port:__init__",
        "//ciklo/tools/port:project",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "project",
    srcs = ["project.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/tools/port:__init__",
        "//ciklo/tools/port:imports",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)
