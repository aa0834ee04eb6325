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
        "//ciklo/core/scoring:__subpackages__",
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
    name = "basic",
    srcs = ["basic.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/scoring:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "bleu",
    srcs = ["bleu.py"],
    deps = [
        "//ciklo/core/scoring:__init__",
        "//ciklo/core/scoring:basic",
        "//ciklo/core/summaries:plot",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "classification",
    srcs = ["classification.py"],
    deps = [
        "//ciklo/core/scoring:__init__",
        "//ciklo/core/scoring:basic",
        "//ciklo/core/summaries:plot",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "correlation",
    srcs = ["correlation.py"],
    deps = [
        "//ciklo/core/scoring:__init__",
        "//ciklo/core/scoring:basic",
        "//ciklo:__init__",
    ],
)
