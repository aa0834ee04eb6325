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
    name = "batch_sizes",
    srcs = ["batch_sizes.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:errors",
        "//ciklo/core/ported/inputs:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "generators",
    srcs = ["generators.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/inputs:base_input_generator",
        "//ciklo/core/inputs:datasource",
        "//ciklo/core/inputs:input_graph",
        "//ciklo/core/ported/inputs:__init__",
        "//ciklo/core/ported/inputs:sources",
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "generic_v2",
    srcs = ["generic_v2.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/inputs:generic_input",
        "//ciklo/core/ported/inputs:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "mass",
    srcs = ["mass.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/ported/inputs:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "ops",
    srcs = ["ops.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/inputs:input_graph",
        "//ciklo/core/ported/inputs:__init__",
        "//ciklo/core/ported/inputs:tokenizers",
        "//ciklo/core/ported/inputs:vocabularies",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/text:ascii",
        "//ciklo/core/text:string_ops",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "packing",
    srcs = ["packing.py"],
    deps = [
        "//ciklo/core/data:omissions",
        "//ciklo/core/inputs:input_graph",
        "//ciklo/core/ported/inputs:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/tensors:checks",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "sources",
    srcs = ["sources.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/data:omissions",
        "//ciklo/core/inputs:datasource",
        "//ciklo/core/inputs:file_sources",
        "//ciklo/core/inputs:input_graph",
        "//ciklo/core/ported/inputs:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/ported:unbuilt",
        "//ciklo/core/state:step_context",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "tiny",
    srcs = ["tiny.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/inputs:base_input_generator",
        "//ciklo/core/inputs:input_graph",
        "//ciklo/core/inputs:input_params",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/inputs:__init__",
        "//ciklo/core/ported/inputs:ops",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "tokenizers",
    srcs = ["tokenizers.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/data:omissions",
        "//ciklo/core/ported/inputs:__init__",
        "//ciklo/core/ported/inputs:vocabularies",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/text:string_ops",
        "//ciklo/core/text:tokenizer",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "vocabularies",
    srcs = ["vocabularies.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/ported/inputs:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/text:lines",
        "//ciklo/core/text:string_ops",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "wpm_encoder",
    srcs = ["wpm_encoder.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/ported/inputs:__init__",
        "//ciklo/core/ported/inputs:vocabularies",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/text:subwords",
        "//ciklo:__init__",
    ],
)
