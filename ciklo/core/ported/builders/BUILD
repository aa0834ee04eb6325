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
    name = "base",
    srcs = ["base.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:normalization",
        "//ciklo/core/ported/builders:__init__",
        "//ciklo/core/ported/builders:containers",
        "//ciklo/core/ported/builders:graph",
        "//ciklo/core/ported/builders:meta",
        "//ciklo/core/ported/builders:simple",
        "//ciklo/core/ported/layers:convolutions",
        "//ciklo/core/ported/layers:plain",
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "canvas",
    srcs = ["canvas.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/builders:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:randomness",
        "//ciklo/core/tensors:checks",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "containers",
    srcs = ["containers.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/builders:__init__",
        "//ciklo/core/ported/builders:meta",
        "//ciklo/core/ported/builders:simple",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:recompute",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "convolutions",
    srcs = ["convolutions.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:depthwise",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:normalization",
        "//ciklo/core/layers:padded_conv",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/builders:__init__",
        "//ciklo/core/ported/builders:meta",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "copies",
    srcs = ["copies.py"],
    deps = [
        "//ciklo/core/base:context",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:stacks",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/builders:__init__",
        "//ciklo/core/ported/builders:meta",
        "//ciklo/core/ported/builders:simple",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:naming",
        "//ciklo/core/state:passes",
        "//ciklo/core/state:scan",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "graph",
    srcs = ["graph.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/ported/builders:__init__",
        "//ciklo/core/ported/builders:containers",
        "//ciklo/core/ported/builders:meta",
        "//ciklo/core/ported/builders:simple",
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "meta",
    srcs = ["meta.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/ported/builders:__init__",
        "//ciklo/core/ported/builders:symbols",
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "simple",
    srcs = ["simple.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:quantizable",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/builders:__init__",
        "//ciklo/core/ported/builders:meta",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "symbols",
    srcs = ["symbols.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/ported/builders:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)
