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
    name = "checks",
    srcs = ["checks.py"],
    deps = [
        "//ciklo/core/state:step_context",
        "//ciklo/core/tensors:__init__",
        "//ciklo/core:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "ctc",
    srcs = ["ctc.py"],
    deps = [
        "//ciklo/core/state:scan",
        "//ciklo/core/tensors:__init__",
        "//ciklo/core/tensors:shapes",
        "//ciklo/core:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "distributions",
    srcs = ["distributions.py"],
    deps = [
        "//ciklo/core/tensors:__init__",
        "//ciklo/core:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "fused",
    srcs = ["fused.py"],
    deps = [
        "//ciklo/core/tensors:__init__",
        "//ciklo/core:__init__",
        "//ciklo/core:cluster_factory",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "padding",
    srcs = ["padding.py"],
    deps = [
        "//ciklo/core/tensors:__init__",
        "//ciklo/core/tensors:shapes",
        "//ciklo/core:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "scopes",
    srcs = ["scopes.py"],
    deps = [
        "//ciklo/core/tensors:__init__",
        "//ciklo/core:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "shapes",
    srcs = ["shapes.py"],
    deps = [
        "//ciklo/core/tensors:__init__",
        "//ciklo/core/tensors:checks",
        "//ciklo/core:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "spectral",
    srcs = ["spectral.py"],
    deps = [
        "//ciklo/core/tensors:__init__",
        "//ciklo/core:__init__",
        "//ciklo:__init__",
    ],
)
