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
    name = "beam",
    srcs = ["beam.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/decoding:__init__",
        "//ciklo/core/decoding:interface",
        "//ciklo/core/decoding:rows",
        "//ciklo/core/decoding:sampling",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "caches",
    srcs = ["caches.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/base:target",
        "//ciklo/core/decoding:__init__",
        "//ciklo/core/decoding:interface",
        "//ciklo/core/tensors:islands",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "interface",
    srcs = ["interface.py"],
    deps = [
        "//ciklo/core/decoding:__init__",
        "//ciklo/core/tensors:islands",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "risk",
    srcs = ["risk.py"],
    deps = [
        "//ciklo/core/decoding:__init__",
        "//ciklo/core/decoding:interface",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "rows",
    srcs = ["rows.py"],
    deps = [
        "//ciklo/core/decoding:__init__",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "sampling",
    srcs = ["sampling.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/decoding:__init__",
        "//ciklo/core/decoding:interface",
        "//ciklo/core/state:randomness",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "search",
    srcs = ["search.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/decoding:__init__",
        "//ciklo/core/decoding:beam",
        "//ciklo/core/decoding:caches",
        "//ciklo/core/decoding:interface",
        "//ciklo/core/decoding:sampling",
        "//ciklo/core/decoding:steering",
        "//ciklo/core/decoding:stops",
        "//ciklo/core/model:base_layer",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "steering",
    srcs = ["steering.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/decoding:__init__",
        "//ciklo/core/decoding:interface",
        "//ciklo/core/decoding:stops",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "stops",
    srcs = ["stops.py"],
    deps = [
        "//ciklo/core/decoding:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "transducer",
    srcs = ["transducer.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/decoding:__init__",
        "//ciklo/core/decoding:interface",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)
