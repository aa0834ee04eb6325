# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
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
    name = "audio_lib",
    srcs = ["audio_lib.py"],
    deps = [
        "//ciklo/core/audio:sound",
        "//ciklo/core/base:errors",
        "//ciklo/core/tensors:checks",
        "//ciklo/core/tensors:mel",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "checkpoint",
    srcs = ["checkpoint.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/data:fingerprint",
        "//ciklo/core/state:variables",
        "//ciklo/core/task:pretrained",
        "//ciklo/core/text:tokenizer",
        "//ciklo/core/training:averaging",
        "//ciklo/executors/base:bundles",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/executors/storage:frozen",
        "//ciklo/executors/storage:logdir",
        "//ciklo/executors/storage:provenance",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "cli",
    srcs = ["cli.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/base:mesh",
        "//ciklo/core/config:literals",
        "//ciklo/core/config:text",
        "//ciklo/core/task:experiment",
        "//ciklo/executors/base:failed_writes",
        "//ciklo/executors/engine:choice",
        "//ciklo/executors:process",
        "//ciklo/tools/port:command",
        "//ciklo/tools/sweep:command",
        "//ciklo/tools:__init__",
        "//ciklo/tools:examples",
        "//ciklo/tools:inspection",
        "//ciklo/tools:new",
        "//ciklo/tools:preflight",
        "//ciklo/tools:run_commands",
        "//ciklo/tools:tokenizing",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "examples",
    srcs = ["examples.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/task:experiment",
        "//ciklo/executors/inputs:streams",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "export_report",
    srcs = ["export_report.py"],
    deps = [
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "inspection",
    srcs = ["inspection.py"],
    deps = [
        "//ciklo/core/model:model_analysis",
        "//ciklo/core/state:as_eager",
        "//ciklo/core/state:variables",
        "//ciklo/core/task:experiment",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "new",
    srcs = ["new.py"],
    data = [
        "templates/task.txt",
        "templates/test.txt",
    ],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "predict",
    srcs = ["predict.py"],
    deps = [
        "//ciklo/core/audio:sound",
        "//ciklo/core/base:errors",
        "//ciklo/core/text:notices",
        "//ciklo/executors/storage:scores",
        "//ciklo/tools:__init__",
        "//ciklo/tools:predict_inputs",
        "//ciklo/tools:predict_recordings",
        "//ciklo:__init__",
        "//ciklo:predictor",
    ],
)

py_library(
    name = "predict_inputs",
    srcs = ["predict_inputs.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/data:archives",
        "//ciklo/core/data:pictures",
        "//ciklo/core/text:lines",
        "//ciklo/core/text:records",
        "//ciklo/core/text:served",
        "//ciklo/executors/export:examples",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "predict_recordings",
    srcs = ["predict_recordings.py"],
    deps = [
        "//ciklo/core/audio:sound",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/tools:__init__",
        "//ciklo/tools:predict_inputs",
        "//ciklo:__init__",
        "//ciklo:predictor",
    ],
)

py_library(
    name = "preflight",
    srcs = ["preflight.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:mesh",
        "//ciklo/core/model:model_analysis",
        "//ciklo/core/state:variables",
        "//ciklo/core/task:experiment",
        "//ciklo/executors/base:environment",
        "//ciklo/executors/base:graph_ops",
        "//ciklo/executors/base:memory",
        "//ciklo/executors/engine:choice",
        "//ciklo/executors/pjrt:ahead",
        "//ciklo/executors/programs:occupancy",
        "//ciklo/executors/programs:training",
        "//ciklo/executors/session/devices:tpu",
        "//ciklo/executors/session/devices:tpu_compiler",
        "//ciklo/executors/session:calls",
        "//ciklo/executors/session:feeds",
        "//ciklo/executors/session:runtime",
        "//ciklo/executors:driver",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "run_commands",
    srcs = ["run_commands.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/executors/export:folders",
        "//ciklo/tools/report:page",
        "//ciklo/tools/report:reading",
        "//ciklo/tools:__init__",
        "//ciklo/tools:checkpoint",
        "//ciklo/tools:export_report",
        "//ciklo/tools:predict",
        "//ciklo/tools:predict_inputs",
        "//ciklo:__init__",
        "//ciklo:predictor",
    ],
)

py_library(
    name = "tokenizing",
    srcs = ["tokenizing.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:errors",
        "//ciklo/core/inputs:text_input",
        "//ciklo/core/task:experiment",
        "//ciklo/tools:__init__",
        "//ciklo:__init__",
    ],
)

exports_files(["cli.py"])
