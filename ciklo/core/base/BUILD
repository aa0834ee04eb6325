# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/core/audio:__subpackages__",
        "//ciklo/core/base:__subpackages__",
        "//ciklo/core/config:__subpackages__",
        "//ciklo/core/data:__subpackages__",
        "//ciklo/core/decoding:__subpackages__",
        "//ciklo/core/inputs:__subpackages__",
        "//ciklo/core/layers:__subpackages__",
        "//ciklo/core/model:__subpackages__",
        "//ciklo/core/ported:__subpackages__",
        "//ciklo/core/scoring:__subpackages__",
        "//ciklo/core/state:__subpackages__",
        "//ciklo/core/summaries:__subpackages__",
        "//ciklo/core/task:__subpackages__",
        "//ciklo/core/tensors:__subpackages__",
        "//ciklo/core/testing:__subpackages__",
        "//ciklo/core/text:__subpackages__",
        "//ciklo/core/training:__subpackages__",
        "//ciklo/core:__pkg__",
        "//ciklo/executors:__subpackages__",
        "//ciklo/params:__subpackages__",
        "//ciklo/tasks:__subpackages__",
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
    name = "cluster_factory",
    srcs = ["cluster_factory.py"],
    deps = [
        "//ciklo/core/base:__init__",
        "//ciklo/core/base:context",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "context",
    srcs = ["context.py"],
    deps = [
        "//ciklo/core/base:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "errors",
    srcs = ["errors.py"],
    deps = [
        "//ciklo/core/base:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "files",
    srcs = ["files.py"],
    deps = [
        "//ciklo/core/base:__init__",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:progress",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "host_field",
    srcs = ["host_field.py"],
    deps = [
        "//ciklo/core/base:__init__",
        "//ciklo/core/base:errors",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "marks",
    srcs = ["marks.py"],
    deps = [
        "//ciklo/core/base:__init__",
        "//ciklo/core/base:mesh",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "mesh",
    srcs = ["mesh.py"],
    deps = [
        "//ciklo/core/base:__init__",
        "//ciklo/core/base:errors",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "moved",
    srcs = ["moved.py"],
    deps = [
        "//ciklo/core/base:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "nested_map",
    srcs = ["nested_map.py"],
    deps = [
        "//ciklo/core/base:__init__",
        "//ciklo/core/base:errors",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "progress",
    srcs = ["progress.py"],
    deps = [
        "//ciklo/core/base:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "target",
    srcs = ["target.py"],
    deps = [
        "//ciklo/core/base:__init__",
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:context",
        "//ciklo/core/base:mesh",
        "//ciklo:__init__",
    ],
)
