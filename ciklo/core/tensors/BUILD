# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/core/audio:__subpackages__",
        "//ciklo/core/data:__subpackages__",
        "//ciklo/core/decoding:__subpackages__",
        "//ciklo/core/inputs:__subpackages__",
        "//ciklo/core/layers:__subpackages__",
        "//ciklo/core/model:__subpackages__",
        "//ciklo/core/ported:__subpackages__",
        "//ciklo/core/scoring:__subpackages__",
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
    name = "border",
    srcs = ["border.py"],
    deps = [
        "//ciklo/core/tensors:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "checks",
    srcs = ["checks.py"],
    deps = [
        "//ciklo/core/state:step_context",
        "//ciklo/core/tensors:__init__",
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
        "//ciklo:__init__",
    ],
)

py_library(
    name = "distributions",
    srcs = ["distributions.py"],
    deps = [
        "//ciklo/core/state:randomness",
        "//ciklo/core/tensors:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "fused",
    srcs = ["fused.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:target",
        "//ciklo/core/state:step_context",
        "//ciklo/core/tensors:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "islands",
    srcs = ["islands.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:target",
        "//ciklo/core/tensors:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "mel",
    srcs = ["mel.py"],
    deps = [
        "//ciklo/core/base:target",
        "//ciklo/core/tensors:__init__",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "padding",
    srcs = ["padding.py"],
    deps = [
        "//ciklo/core/tensors:__init__",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "resampling",
    srcs = ["resampling.py"],
    deps = [
        "//ciklo/core/tensors:__init__",
        "//ciklo/core/tensors:checks",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "rnnt",
    srcs = ["rnnt.py"],
    deps = [
        "//ciklo/core/state:scan",
        "//ciklo/core/tensors:__init__",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "scopes",
    srcs = ["scopes.py"],
    deps = [
        "//ciklo/core/tensors:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "shapes",
    srcs = ["shapes.py"],
    deps = [
        "//ciklo/core/tensors:__init__",
        "//ciklo/core/tensors:checks",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "smoothed_labels",
    srcs = ["smoothed_labels.py"],
    deps = [
        "//ciklo/core/tensors:__init__",
        "//ciklo/core/tensors:fused",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "spectral",
    srcs = ["spectral.py"],
    deps = [
        "//ciklo/core/tensors:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "streams",
    srcs = ["streams.py"],
    deps = [
        "//ciklo/core/tensors:__init__",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)
