# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/core/audio:__subpackages__",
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
    name = "carried",
    srcs = ["carried.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:__init__",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:tree",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "expressions",
    srcs = ["expressions.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "hyperparams",
    srcs = ["hyperparams.py"],
    deps = [
        "//ciklo/core/config:__init__",
        "//ciklo/core/config:hyperparams_pb2",
        "//ciklo/core/config:literals",
        "//ciklo/core/config:proto",
        "//ciklo/core/config:text",
        "//ciklo/core/config:tree",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "hyperparams_pb2",
    srcs = ["hyperparams_pb2.py"],
    deps = [
        "//ciklo/core/config:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "literals",
    srcs = ["literals.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "names",
    srcs = ["names.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:moved",
        "//ciklo/core/config:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "proto",
    srcs = ["proto.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:__init__",
        "//ciklo/core/config:expressions",
        "//ciklo/core/config:names",
        "//ciklo/core/config:text",
        "//ciklo/core/config:tree",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "text",
    srcs = ["text.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:__init__",
        "//ciklo/core/config:literals",
        "//ciklo/core/config:names",
        "//ciklo/core/config:tree",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "tree",
    srcs = ["tree.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "validation",
    srcs = ["validation.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:__init__",
        "//ciklo:__init__",
    ],
)
