# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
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
    name = "averaging",
    srcs = ["averaging.py"],
    deps = [
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/training:__init__",
        "//ciklo/core/training:optimizer",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "bad_steps",
    srcs = ["bad_steps.py"],
    deps = [
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/training:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "by_hand",
    srcs = ["by_hand.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:variables",
        "//ciklo/core/training:__init__",
        "//ciklo/core/training:optimizer",
        "//ciklo/core/training:sparse",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "early_stop",
    srcs = ["early_stop.py"],
    deps = [
        "//ciklo/core/base:files",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:validation",
        "//ciklo/core/training:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "gradients",
    srcs = ["gradients.py"],
    deps = [
        "//ciklo/core/base:target",
        "//ciklo/core/state:layouts",
        "//ciklo/core/state:sharding",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/training:__init__",
        "//ciklo/core/training:sparse",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "learner",
    srcs = ["learner.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo/core/tensors:checks",
        "//ciklo/core/training:__init__",
        "//ciklo/core/training:by_hand",
        "//ciklo/core/training:optimizer",
        "//ciklo/core/training:schedule",
        "//ciklo/core/training:sparse",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "muon",
    srcs = ["muon.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/state:variables",
        "//ciklo/core/training:__init__",
        "//ciklo/core/training:optimizer",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "optimizer",
    srcs = ["optimizer.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/base:target",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:specs",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo/core/tensors:islands",
        "//ciklo/core/training:__init__",
        "//ciklo/core/training:sparse",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "pruning",
    srcs = ["pruning.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:validation",
        "//ciklo/core/layers:pruned",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo/core/training:__init__",
        "//ciklo/core/training:optimizer",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "schedule",
    srcs = ["schedule.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/training:__init__",
        "//ciklo/core/training:early_stop",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "sparse",
    srcs = ["sparse.py"],
    deps = [
        "//ciklo/core/training:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "task_scheduler",
    srcs = ["task_scheduler.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:randomness",
        "//ciklo/core/training:__init__",
        "//ciklo/core/training:early_stop",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "update",
    srcs = ["update.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:validation",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo/core/tensors:checks",
        "//ciklo/core/training:__init__",
        "//ciklo/core/training:averaging",
        "//ciklo/core/training:bad_steps",
        "//ciklo/core/training:gradients",
        "//ciklo/core/training:learner",
        "//ciklo/core/training:optimizer",
        "//ciklo/core/training:pruning",
        "//ciklo/core/training:sparse",
        "//ciklo:__init__",
    ],
)
