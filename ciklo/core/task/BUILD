# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/core/ported:__subpackages__",
        "//ciklo/core/task:__subpackages__",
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
    deps = ["//ciklo:__init__"],
)

py_library(
    name = "base_model",
    srcs = ["base_model.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:validation",
        "//ciklo/core/layers:adapters",
        "//ciklo/core/layers:integer",
        "//ciklo/core/layers:pruned",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/task:__init__",
        "//ciklo/core/training:averaging",
        "//ciklo/core/training:early_stop",
        "//ciklo/core/training:learner",
        "//ciklo/core/training:pruning",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "base_model_params",
    srcs = ["base_model_params.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/task:__init__",
        "//ciklo/core/task:base_model",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "distillation",
    srcs = ["distillation.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:context",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/task:__init__",
        "//ciklo/core/task:base_model",
        "//ciklo/core/tensors:checks",
        "//ciklo/core/training:schedule",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "experiment",
    srcs = ["experiment.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/base:mesh",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:literals",
        "//ciklo/core/config:text",
        "//ciklo/core/config:tree",
        "//ciklo/core/config:validation",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/task:__init__",
        "//ciklo/core/task:base_model",
        "//ciklo/core/task:base_model_params",
        "//ciklo/core/task:distillation",
        "//ciklo/core/task:hooks",
        "//ciklo/core/task:pretrained",
        "//ciklo/core/task:program",
        "//ciklo/core/task:teachers",
        "//ciklo/core/text:hub_files",
        "//ciklo/core/text:tokenizer",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "hooks",
    srcs = ["hooks.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/inputs:base_input_generator",
        "//ciklo/core/layers/attention:multi_headed",
        "//ciklo/core/layers/attention:time_major",
        "//ciklo/core/layers:embedding",
        "//ciklo/core/layers:fake_quant",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/task:__init__",
        "//ciklo/core/task:base_model",
        "//ciklo/core/task:lacking",
        "//ciklo/core/task:multitask",
        "//ciklo/core/training:learner",
        "//ciklo/core/training:optimizer",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "lacking",
    srcs = ["lacking.py"],
    data = ["lacking.txt"],
    deps = [
        "//ciklo/core/task:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "multi_experiment",
    srcs = ["multi_experiment.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:literals",
        "//ciklo/core/config:text",
        "//ciklo/core/config:validation",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/task:__init__",
        "//ciklo/core/task:base_model",
        "//ciklo/core/task:base_model_params",
        "//ciklo/core/task:experiment",
        "//ciklo/core/task:multitask",
        "//ciklo/core/task:program",
        "//ciklo/core/text:tokenizer",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "multitask",
    srcs = ["multitask.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:validation",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:naming",
        "//ciklo/core/task:__init__",
        "//ciklo/core/task:base_model",
        "//ciklo/core/training:task_scheduler",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "pretrained",
    srcs = ["pretrained.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:text",
        "//ciklo/core/task:__init__",
        "//ciklo/core/text:hub_files",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "program",
    srcs = ["program.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/task:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "teachers",
    srcs = ["teachers.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/config:literals",
        "//ciklo/core/config:text",
        "//ciklo/core/task:__init__",
        "//ciklo/core/task:distillation",
        "//ciklo/core/task:pretrained",
        "//ciklo:__init__",
    ],
)
