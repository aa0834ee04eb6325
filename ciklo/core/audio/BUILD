# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/core/audio:__subpackages__",
        "//ciklo/core/inputs:__subpackages__",
        "//ciklo/core/ported:__subpackages__",
        "//ciklo/core/task:__subpackages__",
        "//ciklo/core/testing:__subpackages__",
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
    name = "endings",
    srcs = ["endings.py"],
    deps = [
        "//ciklo/core/audio:__init__",
        "//ciklo/core/base:files",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "layouts",
    srcs = ["layouts.py"],
    deps = [
        "//ciklo/core/audio:__init__",
        "//ciklo/core/audio:lists",
        "//ciklo/core/audio:sound",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/text:lines",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "lists",
    srcs = ["lists.py"],
    deps = [
        "//ciklo/core/audio:__init__",
        "//ciklo/core/audio:sound",
        "//ciklo/core/base:errors",
        "//ciklo/core/text:records",
        "//ciklo/core/text:tables",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "recordings",
    srcs = ["recordings.py"],
    deps = [
        "//ciklo/core/audio:__init__",
        "//ciklo/core/audio:layouts",
        "//ciklo/core/audio:sound",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/base:progress",
        "//ciklo/core/data:fingerprint",
        "//ciklo/core/data:workers",
        "//ciklo/core/text:corpus",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "sound",
    srcs = ["sound.py"],
    deps = [
        "//ciklo/core/audio:__init__",
        "//ciklo/core/audio:endings",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "splits",
    srcs = ["splits.py"],
    deps = [
        "//ciklo/core/audio:__init__",
        "//ciklo/core/audio:layouts",
        "//ciklo/core/audio:lists",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/data:fingerprint",
        "//ciklo/core/text:patterns",
        "//ciklo:__init__",
    ],
)
