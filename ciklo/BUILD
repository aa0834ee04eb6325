# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = ["//visibility:public"],
)

py_library(
    name = "__init__",
    srcs = ["__init__.py"],
)

py_library(
    name = "compat",
    srcs = ["compat.py"],
    deps = [
        "//ciklo/core/ported/utils:control_flow",
        "//ciklo/core/ported/utils:functions",
        "//ciklo/core/ported/utils:random_ops",
        "//ciklo/core/ported/utils:tf_names",
        "//ciklo/core/state:step_context",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "model_registry",
    srcs = ["model_registry.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:literals",
        "//ciklo/core/ported/utils:clusters",
        "//ciklo/core/task:base_model",
        "//ciklo/core/task:base_model_params",
        "//ciklo/core/task:experiment",
        "//ciklo/core/task:multi_experiment",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "predictor",
    srcs = ["predictor.py"],
    deps = [
        "//ciklo/core/audio:sound",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/text:notices",
        "//ciklo/executors/export:examples",
        "//ciklo/executors/export:hub_writer",
        "//ciklo/executors/export:litert_file",
        "//ciklo/executors/export:loading",
        "//ciklo/executors/export:subgraphs",
        "//ciklo/executors/export:transcripts",
        "//ciklo/executors/export:writer",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "trainer",
    srcs = ["trainer.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:mesh",
        "//ciklo/core/config:literals",
        "//ciklo/core/task:experiment",
        "//ciklo/executors/base:executables",
        "//ciklo/executors/engine:choice",
        "//ciklo/executors/export:writer",
        "//ciklo/executors/jobs:context",
        "//ciklo/executors/jobs:following",
        "//ciklo/executors/jobs:launch",
        "//ciklo/executors/jobs:profiling",
        "//ciklo/executors/jobs:roles",
        "//ciklo/executors/jobs:supervisor",
        "//ciklo/executors/jobs:tracking",
        "//ciklo/executors/session/devices:cluster_spec",
        "//ciklo/executors/session:worker",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/executors/storage:logdir",
        "//ciklo/executors:placement",
        "//ciklo/executors:process",
        "//ciklo/tools:inspection",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)

exports_files(["trainer.py"])
