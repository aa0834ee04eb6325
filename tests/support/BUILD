# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library", "py_test")

package(
    default_visibility = ["//visibility:public"],
)

py_library(
    name = "buckets",
    srcs = ["buckets.py"],
    deps = [
        "//ciklo/core/inputs:bucketed_input",
        "//ciklo:model_registry",
        "//tests/support:toys",
    ],
)

py_library(
    name = "chaos",
    srcs = ["chaos.py"],
    deps = ["//tests/support:runs"],
)

py_library(
    name = "chats",
    srcs = ["chats.py"],
)

py_library(
    name = "classes",
    srcs = ["classes.py"],
    deps = ["//ciklo:__init__"],
)

py_library(
    name = "commands",
    srcs = ["commands.py"],
)

py_library(
    name = "exports",
    srcs = ["exports.py"],
    deps = [
        "//ciklo/core/state:variables",
        "//ciklo/core:program",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/executors/storage:logdir",
        "//ciklo/executors:driver",
        "//ciklo:model_registry",
        "//ciklo:predictor",
    ],
)

py_library(
    name = "faults",
    srcs = ["faults.py"],
    deps = [
        "//ciklo:model_registry",
        "//tests/support:toys",
    ],
)

py_library(
    name = "hosts",
    srcs = ["hosts.py"],
    deps = ["//tests/support:commands"],
)

py_library(
    name = "images",
    srcs = ["images.py"],
)

py_library(
    name = "jobs",
    srcs = ["jobs.py"],
    deps = [
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/jobs:context",
        "//ciklo/executors/jobs:launch",
        "//ciklo/executors/jobs:roles",
        "//ciklo/executors/session/devices:local",
        "//ciklo/executors/session:loop_form",
        "//ciklo/executors/session:runtime",
        "//ciklo/executors/storage:logdir",
        "//tests/support:toys",
    ],
)

py_library(
    name = "llamas",
    srcs = ["llamas.py"],
    data = ["//tests/stored"],
    deps = [
        "//ciklo:model_registry",
        "//tests/support:chats",
    ],
)

py_library(
    name = "meshes",
    srcs = ["meshes.py"],
    deps = [
        "//ciklo/core/base:mesh",
        "//ciklo/core:optimizer",
        "//ciklo/executors/pjrt:collectives",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/executors/storage:forms",
        "//ciklo/executors:driver",
        "//tests/support:runs",
        "//tests/support:small",
    ],
)

py_library(
    name = "preload",
    srcs = ["preload.py"],
    deps = ["//ciklo/executors:process"],
)

py_library(
    name = "runs",
    srcs = ["runs.py"],
)

py_test(
    name = "runs_test",
    size = "large",
    srcs = [
        "runs_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/support/runs_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//tests/support:runs",
        "//:everything",
    ],
)

py_library(
    name = "samples",
    srcs = ["samples.py"],
    deps = [
        "//ciklo/tasks/mesh:surfaces",
        "//ciklo/tasks/mesh:topology",
        "//tests/support:tones",
        "//tests/support:vectors",
    ],
)

py_library(
    name = "several",
    srcs = ["several.py"],
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core:base_model",
        "//ciklo/core:base_model_params",
        "//ciklo/core:hyperparams",
        "//ciklo/core:metrics",
        "//ciklo/core:multitask_model",
        "//ciklo/core:optimizer",
        "//ciklo/core:py_utils",
        "//ciklo/core:schedule",
        "//ciklo/core:summary_utils",
        "//ciklo/core:task_scheduler",
        "//ciklo/executors/session/devices:local",
        "//ciklo/executors/session:loop_form",
        "//ciklo/executors/session:runtime",
        "//ciklo/executors:driver",
        "//ciklo:model_registry",
        "//tests/support:toys",
    ],
)

py_library(
    name = "small",
    srcs = ["small.py"],
    deps = [
        "//ciklo:model_registry",
        "//tests/support:chats",
        "//tests/support:images",
        "//tests/support:llamas",
        "//tests/support:samples",
        "//tests/support:speech",
        "//tests/support:texts",
        "//tests/support:whispers",
    ],
)

py_library(
    name = "speech",
    srcs = ["speech.py"],
)

py_library(
    name = "stand_in",
    srcs = ["stand_in.py"],
)

py_library(
    name = "steps",
    srcs = ["steps.py"],
    deps = [
        "//ciklo/core:base_input_generator",
        "//ciklo/core:base_model",
        "//ciklo/core:base_model_params",
        "//ciklo/core:experiment",
        "//ciklo/core:optimizer",
        "//ciklo/core:py_utils",
        "//ciklo/core:schedule",
        "//ciklo/executors/session/devices:local",
        "//ciklo/executors/session:loop_form",
        "//ciklo/executors/session:runtime",
        "//ciklo/executors:driver",
    ],
)

py_library(
    name = "students",
    srcs = ["students.py"],
    deps = [
        "//ciklo/core:distillation_task",
        "//ciklo/core:schedule",
        "//ciklo/params/image:digits",
        "//ciklo/params/lm:llama",
        "//ciklo/params/lm:shakespeare",
        "//ciklo/params/mt:text",
        "//ciklo/tasks/image:mixing",
        "//ciklo:model_registry",
        "//tests/support:toys",
    ],
)

py_library(
    name = "sweeps",
    srcs = ["sweeps.py"],
    deps = [
        "//ciklo/tools/sweep:children",
        "//ciklo/tools:cli",
        "//tests/support:commands",
        "//tests/support:stand_in",
    ],
)

py_library(
    name = "texts",
    srcs = ["texts.py"],
    deps = [
        "//ciklo/executors/session/devices:local",
        "//ciklo/executors/session:runtime",
        "//ciklo/executors:driver",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "tones",
    srcs = ["tones.py"],
    deps = [
        "//ciklo/core/text:word_lists",
        "//ciklo/core:base_input_generator",
        "//ciklo/core:base_model_params",
        "//ciklo/core:py_utils",
        "//ciklo/tasks/asr:recognizer",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "toys",
    srcs = ["toys.py"],
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core:base_input_generator",
        "//ciklo/core:base_model",
        "//ciklo/core:base_model_params",
        "//ciklo/core:learner",
        "//ciklo/core:metrics",
        "//ciklo/core:optimizer",
        "//ciklo/core:plot",
        "//ciklo/core:program",
        "//ciklo/core:py_utils",
        "//ciklo/core:schedule",
        "//ciklo/core:summary_utils",
        "//ciklo/executors/session/devices:local",
        "//ciklo/executors/session:feeds",
        "//ciklo/executors/session:loop_form",
        "//ciklo/executors/session:runtime",
        "//ciklo/executors:driver",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "twins",
    srcs = ["twins.py"],
    data = ["//tests/vectors"],
    deps = [
        "//ciklo/core:cluster_factory",
        "//ciklo/core:py_utils",
        "//ciklo:compat",
    ],
)

py_library(
    name = "vectors",
    srcs = ["vectors.py"],
    data = ["//tests/vectors"],
    deps = ["//ciklo/core:hyperparams"],
)

py_library(
    name = "whispers",
    srcs = ["whispers.py"],
    data = ["//tests/stored"],
    deps = ["//ciklo:model_registry"],
)
