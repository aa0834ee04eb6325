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
    name = "basic",
    srcs = ["basic.py"],
    deps = [
        "//ciklo/core/scoring:__init__",
        "//ciklo/core:__init__",
        "//ciklo/core:hyperparams",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "bleu",
    srcs = ["bleu.py"],
    deps = [
        "//ciklo/core/scoring:__init__",
        "//ciklo/core/scoring:basic",
        "//ciklo/core:__init__",
        "//ciklo/core:plot",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "classification",
    srcs = ["classification.py"],
    deps = [
        "//ciklo/core/scoring:__init__",
        "//ciklo/core/scoring:basic",
        "//ciklo/core:__init__",
        "//ciklo/core:plot",
        "//ciklo/core:summary_utils",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "correlation",
    srcs = ["correlation.py"],
    deps = [
        "//ciklo/core/scoring:__init__",
        "//ciklo/core/scoring:basic",
        "//ciklo/core:__init__",
        "//ciklo:__init__",
    ],
)
