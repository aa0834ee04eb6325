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
    name = "accumulator",
    srcs = ["accumulator.py"],
    deps = [
        "//ciklo/core/base:context",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/state:__init__",
        "//ciklo/core/state:step_context",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "as_eager",
    srcs = ["as_eager.py"],
    deps = [
        "//ciklo/core/base:context",
        "//ciklo/core/state:__init__",
        "//ciklo/core/state:recompute",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "first_values",
    srcs = ["first_values.py"],
    deps = [
        "//ciklo/core/state:__init__",
        "//ciklo/core/state:lazy",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "layouts",
    srcs = ["layouts.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:mesh",
        "//ciklo/core/state:__init__",
        "//ciklo/core/state:specs",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "lazy",
    srcs = ["lazy.py"],
    deps = [
        "//ciklo/core/state:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "naming",
    srcs = ["naming.py"],
    deps = [
        "//ciklo/core/base:context",
        "//ciklo/core/base:errors",
        "//ciklo/core/state:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "noise",
    srcs = ["noise.py"],
    deps = [
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/state:__init__",
        "//ciklo/core/state:randomness",
        "//ciklo/core/state:step_context",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "passes",
    srcs = ["passes.py"],
    deps = [
        "//ciklo/core/state:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "philox",
    srcs = ["philox.py"],
    deps = [
        "//ciklo/core/state:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "pipeline",
    srcs = ["pipeline.py"],
    deps = [
        "//ciklo/core/state:__init__",
        "//ciklo/core/state:passes",
        "//ciklo/core/state:repeat",
        "//ciklo/core/state:sharding",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "randomness",
    srcs = ["randomness.py"],
    deps = [
        "//ciklo/core/base:context",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:target",
        "//ciklo/core/state:__init__",
        "//ciklo/core/state:philox",
        "//ciklo/core/state:step_context",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "recompute",
    srcs = ["recompute.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/state:__init__",
        "//ciklo/core/state:accumulator",
        "//ciklo/core/state:passes",
        "//ciklo/core/state:step_context",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "repeat",
    srcs = ["repeat.py"],
    deps = [
        "//ciklo/core/state:__init__",
        "//ciklo/core/state:passes",
        "//ciklo/core/state:scan",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "rows",
    srcs = ["rows.py"],
    deps = [
        "//ciklo/core/base:target",
        "//ciklo/core/state:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "scan",
    srcs = ["scan.py"],
    deps = [
        "//ciklo/core/state:__init__",
        "//ciklo/core/state:accumulator",
        "//ciklo/core/state:rows",
        "//ciklo/core/state:step_context",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "sharding",
    srcs = ["sharding.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:marks",
        "//ciklo/core/base:mesh",
        "//ciklo/core/base:target",
        "//ciklo/core/state:__init__",
        "//ciklo/core/state:layouts",
        "//ciklo/core/state:passes",
        "//ciklo/core/state:specs",
        "//ciklo/core/state:step_context",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "specs",
    srcs = ["specs.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/state:__init__",
        "//ciklo/core/state:first_values",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "step_context",
    srcs = ["step_context.py"],
    deps = [
        "//ciklo/core/base:context",
        "//ciklo/core/base:errors",
        "//ciklo/core/state:__init__",
        "//ciklo/core/state:variables",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "variables",
    srcs = ["variables.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:context",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/state:__init__",
        "//ciklo/core/state:specs",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "weight_init",
    srcs = ["weight_init.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:validation",
        "//ciklo/core/state:__init__",
        "//ciklo/core/state:first_values",
        "//ciklo/core/state:randomness",
        "//ciklo:__init__",
    ],
)
