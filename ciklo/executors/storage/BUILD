# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/executors/export:__subpackages__",
        "//ciklo/executors/jobs:__subpackages__",
        "//ciklo/executors/programs:__subpackages__",
        "//ciklo/executors/storage:__subpackages__",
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
    name = "best",
    srcs = ["best.py"],
    deps = [
        "//ciklo/executors/storage:__init__",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/executors/storage:scores",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "caches",
    srcs = ["caches.py"],
    deps = [
        "//ciklo/core/base:files",
        "//ciklo/core/text:corpus",
        "//ciklo/executors/storage:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "checkpoints",
    srcs = ["checkpoints.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/state:variables",
        "//ciklo/core/training:averaging",
        "//ciklo/executors/base:bundle_writing",
        "//ciklo/executors/base:bundles",
        "//ciklo/executors/base:graph_ops",
        "//ciklo/executors/storage:__init__",
        "//ciklo/executors/storage:forms",
        "//ciklo/executors/storage:from_lingvo",
        "//ciklo/executors/storage:frozen",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "claim",
    srcs = ["claim.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/executors/storage:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "events",
    srcs = ["events.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo/executors/base:graph_ops",
        "//ciklo/executors/storage:__init__",
        "//ciklo/executors/storage:metrics",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "forms",
    srcs = ["forms.py"],
    deps = [
        "//ciklo/core/state:lazy",
        "//ciklo/executors/storage:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "from_lingvo",
    srcs = ["from_lingvo.py"],
    deps = [
        "//ciklo/core/state:variables",
        "//ciklo/executors/storage:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "frozen",
    srcs = ["frozen.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/data:fingerprint",
        "//ciklo/core/state:lazy",
        "//ciklo/executors/base:bundle_writing",
        "//ciklo/executors/base:bundles",
        "//ciklo/executors/base:graph_ops",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/storage:__init__",
        "//ciklo/executors/storage:outdated",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "logdir",
    srcs = ["logdir.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/config:text",
        "//ciklo/core/task:experiment",
        "//ciklo/core/task:pretrained",
        "//ciklo/executors/engine:choice",
        "//ciklo/executors/storage:__init__",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/executors/storage:opening",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "metrics",
    srcs = ["metrics.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo/executors/base:graph_ops",
        "//ciklo/executors/storage:__init__",
        "//ciklo/executors/storage:scores",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "opening",
    srcs = ["opening.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/text:corpus",
        "//ciklo/core/text:tokenizer",
        "//ciklo/executors/storage:__init__",
        "//ciklo/executors/storage:caches",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/executors/storage:claim",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "outdated",
    srcs = ["outdated.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/executors/storage:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "provenance",
    srcs = ["provenance.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/data:fingerprint",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:variables",
        "//ciklo/core/text:hub_settings",
        "//ciklo/core/text:tokenizer",
        "//ciklo/executors/inputs:source",
        "//ciklo/executors/storage:__init__",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "saver",
    srcs = ["saver.py"],
    deps = [
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/storage:__init__",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "scores",
    srcs = ["scores.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/data:fingerprint",
        "//ciklo/core/training:early_stop",
        "//ciklo/executors/storage:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "teacher",
    srcs = ["teacher.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/data:fingerprint",
        "//ciklo/core/state:lazy",
        "//ciklo/core/state:variables",
        "//ciklo/core/task:distillation",
        "//ciklo/core/task:experiment",
        "//ciklo/core/task:teachers",
        "//ciklo/core/text:hub",
        "//ciklo/core/text:hub_files",
        "//ciklo/core/training:averaging",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/inputs:source",
        "//ciklo/executors/storage:__init__",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/executors/storage:forms",
        "//ciklo/executors/storage:provenance",
        "//ciklo/executors/storage:warm_start",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "warm_start",
    srcs = ["warm_start.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/state:variables",
        "//ciklo/core/text:tokenizer",
        "//ciklo/core/training:averaging",
        "//ciklo/executors/storage:__init__",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/executors/storage:forms",
        "//ciklo/executors/storage:provenance",
        "//ciklo:__init__",
    ],
)
