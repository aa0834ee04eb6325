# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/core/audio:__subpackages__",
        "//ciklo/core/data:__subpackages__",
        "//ciklo/core/inputs:__subpackages__",
        "//ciklo/core/ported:__subpackages__",
        "//ciklo/core/task:__subpackages__",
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
    name = "archives",
    srcs = ["archives.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/data:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "fingerprint",
    srcs = ["fingerprint.py"],
    deps = [
        "//ciklo/core/data:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "omissions",
    srcs = ["omissions.py"],
    deps = [
        "//ciklo/core/data:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "pictures",
    srcs = ["pictures.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/data:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "served_pictures",
    srcs = ["served_pictures.py"],
    deps = [
        "//ciklo/core/data:__init__",
        "//ciklo/core/data:pictures",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "workers",
    srcs = ["workers.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/data:__init__",
        "//ciklo:__init__",
    ],
)
