# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/executors/export:__subpackages__",
        "//ciklo/executors/jobs:__subpackages__",
        "//ciklo/executors:__pkg__",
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
    name = "comparison",
    srcs = ["comparison.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/executors/export:__init__",
        "//ciklo/executors/export:examples",
        "//ciklo/executors/export:loading",
        "//ciklo/executors/export:subgraphs",
        "//ciklo/executors/session:sessions",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "editing",
    srcs = ["editing.py"],
    deps = [
        "//ciklo/executors/base:graph_ops",
        "//ciklo/executors/export:__init__",
        "//ciklo/executors/export:subgraphs",
        "//ciklo/executors/session:sessions",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "examples",
    srcs = ["examples.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:errors",
        "//ciklo/core/inputs:text_input",
        "//ciklo/core/task:experiment",
        "//ciklo/executors/export:__init__",
        "//ciklo/executors/inputs:streams",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "folders",
    srcs = ["folders.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/executors/export:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "grids",
    srcs = ["grids.py"],
    deps = [
        "//ciklo/executors/export:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "host_part",
    srcs = ["host_part.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/tensors:border",
        "//ciklo/executors/base:graph_ops",
        "//ciklo/executors/export:__init__",
        "//ciklo/executors/export:subgraphs",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "hub_layout",
    srcs = ["hub_layout.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:text",
        "//ciklo/core/layers:adapters",
        "//ciklo/core/state:lazy",
        "//ciklo/core/state:variables",
        "//ciklo/core/task:base_model",
        "//ciklo/core/task:pretrained",
        "//ciklo/core/text:hub_files",
        "//ciklo/core/text:hub_weights",
        "//ciklo/executors/export:__init__",
        "//ciklo/executors/export:tensor_files",
        "//ciklo/executors/export:weights",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "hub_writer",
    srcs = ["hub_writer.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/state:variables",
        "//ciklo/core/task:distillation",
        "//ciklo/core/task:experiment",
        "//ciklo/core/task:pretrained",
        "//ciklo/core/text:hub_files",
        "//ciklo/executors/export:__init__",
        "//ciklo/executors/export:folders",
        "//ciklo/executors/export:hub_layout",
        "//ciklo/executors/export:peft_form",
        "//ciklo/executors/export:tensor_files",
        "//ciklo/executors/export:weights",
        "//ciklo/executors/storage:provenance",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "int8",
    srcs = ["int8.py"],
    deps = [
        "//ciklo/executors/export:__init__",
        "//ciklo/executors/export:editing",
        "//ciklo/executors/export:grids",
        "//ciklo/executors/export:subgraphs",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "litert_converter",
    srcs = ["litert_converter.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/executors/export:__init__",
        "//ciklo/executors/export:editing",
        "//ciklo/executors/export:examples",
        "//ciklo/executors/export:grids",
        "//ciklo/executors/export:int8",
        "//ciklo/executors/export:litert_file",
        "//ciklo/executors/export:litert_ops",
        "//ciklo/executors/export:saving",
        "//ciklo/executors/export:subgraphs",
        "//ciklo/executors:process",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "litert_file",
    srcs = ["litert_file.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/executors/export:__init__",
        "//ciklo/executors:process",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "litert_ops",
    srcs = ["litert_ops.py"],
    deps = [
        "//ciklo/executors/export:__init__",
        "//ciklo/executors/export:editing",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "loading",
    srcs = ["loading.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/executors/export:__init__",
        "//ciklo/executors/export:host_part",
        "//ciklo/executors/export:litert_file",
        "//ciklo/executors/export:saving",
        "//ciklo/executors/export:subgraphs",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "peft_form",
    srcs = ["peft_form.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/layers:adapters",
        "//ciklo/core/state:lazy",
        "//ciklo/core/state:variables",
        "//ciklo/core/task:base_model",
        "//ciklo/core/text:hub_weights",
        "//ciklo/executors/export:__init__",
        "//ciklo/executors/export:hub_layout",
        "//ciklo/executors/export:tensor_files",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "saving",
    srcs = ["saving.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/executors/base:failed_writes",
        "//ciklo/executors/export:__init__",
        "//ciklo/executors/export:subgraphs",
        "//ciklo/executors/session:sessions",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "subgraphs",
    srcs = ["subgraphs.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/layers:pruned",
        "//ciklo/core/layers:stacks",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:as_eager",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/task:base_model",
        "//ciklo/core/task:experiment",
        "//ciklo/core/text:notices",
        "//ciklo/executors/export:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "tensor_files",
    srcs = ["tensor_files.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/text:hub_weights",
        "//ciklo/executors/export:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "transcripts",
    srcs = ["transcripts.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/executors/export:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "weights",
    srcs = ["weights.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/layers:pruned",
        "//ciklo/core/state:lazy",
        "//ciklo/core/state:variables",
        "//ciklo/core/training:averaging",
        "//ciklo/executors/export:__init__",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "writer",
    srcs = ["writer.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/base:target",
        "//ciklo/core/state:variables",
        "//ciklo/core/task:experiment",
        "//ciklo/core/text:tokenizer",
        "//ciklo/executors/export:__init__",
        "//ciklo/executors/export:comparison",
        "//ciklo/executors/export:examples",
        "//ciklo/executors/export:folders",
        "//ciklo/executors/export:host_part",
        "//ciklo/executors/export:int8",
        "//ciklo/executors/export:litert_converter",
        "//ciklo/executors/export:litert_file",
        "//ciklo/executors/export:loading",
        "//ciklo/executors/export:saving",
        "//ciklo/executors/export:subgraphs",
        "//ciklo/executors/export:weights",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/executors/storage:provenance",
        "//ciklo:__init__",
    ],
)
