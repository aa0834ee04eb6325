# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/core/inputs:__subpackages__",
        "//ciklo/core/ported:__subpackages__",
        "//ciklo/core/task:__subpackages__",
        "//ciklo/core/testing:__subpackages__",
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
    name = "base_input_generator",
    srcs = ["base_input_generator.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/data:fingerprint",
        "//ciklo/core/inputs:__init__",
        "//ciklo/core/inputs:cut_texts",
        "//ciklo/core/inputs:datasource",
        "//ciklo/core/inputs:file_sources",
        "//ciklo/core/inputs:generic_input",
        "//ciklo/core/inputs:input_graph",
        "//ciklo/core/inputs:input_params",
        "//ciklo/core/inputs:splitting",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/text:ascii",
        "//ciklo/core/text:corpus",
        "//ciklo/core/text:patterns",
        "//ciklo/core/text:tokenizer",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "bucketed_input",
    srcs = ["bucketed_input.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/inputs:__init__",
        "//ciklo/core/inputs:base_input_generator",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "building",
    srcs = ["building.py"],
    deps = [
        "//ciklo/core/data:workers",
        "//ciklo/core/inputs:__init__",
        "//ciklo/core/text:corpus",
        "//ciklo/core/text:records",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "cut_texts",
    srcs = ["cut_texts.py"],
    deps = [
        "//ciklo/core/data:omissions",
        "//ciklo/core/inputs:__init__",
        "//ciklo/core/text:tokenizer",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "datasource",
    srcs = ["datasource.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/inputs:__init__",
        "//ciklo/core/inputs:input_graph",
        "//ciklo/core/model:base_layer",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "file_sources",
    srcs = ["file_sources.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/inputs:__init__",
        "//ciklo/core/inputs:datasource",
        "//ciklo/core/inputs:input_graph",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "generic_input",
    srcs = ["generic_input.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/data:omissions",
        "//ciklo/core/inputs:__init__",
        "//ciklo/core/inputs:input_graph",
        "//ciklo/core/inputs:record_files",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "input_graph",
    srcs = ["input_graph.py"],
    deps = [
        "//ciklo/core/data:omissions",
        "//ciklo/core/inputs:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "input_params",
    srcs = ["input_params.py"],
    deps = [
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/inputs:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "record_files",
    srcs = ["record_files.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/data:omissions",
        "//ciklo/core/inputs:__init__",
        "//ciklo/core/text:lines",
        "//ciklo/core/text:patterns",
        "//ciklo/core/text:tfrecords",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "sequence_input",
    srcs = ["sequence_input.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/inputs:__init__",
        "//ciklo/core/inputs:bucketed_input",
        "//ciklo/core/inputs:text_input",
        "//ciklo/core/tensors:border",
        "//ciklo/core/text:corpus",
        "//ciklo/core/text:packing",
        "//ciklo/core/text:records",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "splitting",
    srcs = ["splitting.py"],
    deps = [
        "//ciklo/core/inputs:__init__",
        "//ciklo/core/tensors:checks",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "text_input",
    srcs = ["text_input.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/base:progress",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/data:fingerprint",
        "//ciklo/core/inputs:__init__",
        "//ciklo/core/inputs:base_input_generator",
        "//ciklo/core/inputs:building",
        "//ciklo/core/text:arrow",
        "//ciklo/core/text:corpus",
        "//ciklo/core/text:notices",
        "//ciklo/core/text:patterns",
        "//ciklo/core/text:records",
        "//ciklo/core/text:served",
        "//ciklo/core/text:subwords",
        "//ciklo:__init__",
    ],
)
