# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/core/ported:__subpackages__",
        "//ciklo/core/testing:__subpackages__",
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
    deps = [
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "forms",
    srcs = ["forms.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/ported/summaries:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:step_context",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "sequences",
    srcs = ["sequences.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:errors",
        "//ciklo/core/ported/summaries:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:step_context",
        "//ciklo/core/summaries:plot",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "tpu_summary",
    srcs = ["tpu_summary.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/ported/summaries:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:step_context",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "training",
    srcs = ["training.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/ported/summaries:__init__",
        "//ciklo/core/ported/summaries:forms",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo:__init__",
    ],
)
