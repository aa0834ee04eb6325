# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = ["//visibility:public"],
)

py_library(
    name = "__init__",
    srcs = ["__init__.py"],
    deps = [
        "//ciklo/core:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "hyperparams_pb2",
    srcs = ["hyperparams_pb2.py"],
    deps = [
        "//ciklo/core/config:__init__",
        "//ciklo/core:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "literals",
    srcs = ["literals.py"],
    deps = [
        "//ciklo/core/config:__init__",
        "//ciklo/core:__init__",
        "//ciklo/core:errors",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "proto",
    srcs = ["proto.py"],
    deps = [
        "//ciklo/core/config:__init__",
        "//ciklo/core/config:text",
        "//ciklo/core/config:tree",
        "//ciklo/core:__init__",
        "//ciklo/core:errors",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "text",
    srcs = ["text.py"],
    deps = [
        "//ciklo/core/config:__init__",
        "//ciklo/core/config:literals",
        "//ciklo/core/config:tree",
        "//ciklo/core:__init__",
        "//ciklo/core:errors",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "tree",
    srcs = ["tree.py"],
    deps = [
        "//ciklo/core/config:__init__",
        "//ciklo/core:__init__",
        "//ciklo/core:errors",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "validation",
    srcs = ["validation.py"],
    deps = [
        "//ciklo/core/config:__init__",
        "//ciklo/core:__init__",
        "//ciklo/core:errors",
        "//ciklo:__init__",
    ],
)
