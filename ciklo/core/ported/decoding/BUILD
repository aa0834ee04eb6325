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
    name = "base_decoder",
    srcs = ["base_decoder.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/decoding:rows",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/decoding:__init__",
        "//ciklo/core/ported/decoding:beam_search_helper",
        "//ciklo/core/ported/decoding:outputs",
        "//ciklo/core/ported/decoding:single",
        "//ciklo/core/ported/decoding:steering",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "beam_search_helper",
    srcs = ["beam_search_helper.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/decoding:rows",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/decoding:__init__",
        "//ciklo/core/ported/decoding:callbacks",
        "//ciklo/core/ported/decoding:expansion",
        "//ciklo/core/ported/decoding:hyps",
        "//ciklo/core/ported/decoding:loop",
        "//ciklo/core/ported/decoding:outputs",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "callbacks",
    srcs = ["callbacks.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/decoding:rows",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/decoding:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "expansion",
    srcs = ["expansion.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/decoding:rows",
        "//ciklo/core/ported/decoding:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "hyps",
    srcs = ["hyps.py"],
    deps = [
        "//ciklo/core/ported/decoding:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "loop",
    srcs = ["loop.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/decoding:interface",
        "//ciklo/core/ported/decoding:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:accumulator",
        "//ciklo/core/state:step_context",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "outputs",
    srcs = ["outputs.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/decoding:rows",
        "//ciklo/core/ported/decoding:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "scorers",
    srcs = ["scorers.py"],
    deps = [
        "//ciklo/core/ported/decoding:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/scoring:bleu",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "single",
    srcs = ["single.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/decoding:interface",
        "//ciklo/core/decoding:rows",
        "//ciklo/core/decoding:sampling",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/decoding:__init__",
        "//ciklo/core/ported/decoding:callbacks",
        "//ciklo/core/ported/decoding:loop",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:randomness",
        "//ciklo/core/state:scan",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "steering",
    srcs = ["steering.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/decoding:rows",
        "//ciklo/core/ported/decoding:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:randomness",
        "//ciklo/core/tensors:checks",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)
