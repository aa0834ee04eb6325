# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = ["//visibility:public"],
)

py_library(
    name = "build_files",
    srcs = ["build_files.py"],
)

py_library(
    name = "follow_lingvo",
    srcs = ["follow_lingvo.py"],
    deps = [
        "//ciklo/executors:driver",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "hub_models",
    srcs = ["hub_models.py"],
)

py_library(
    name = "lingvo_api",
    srcs = ["lingvo_api.py"],
)

py_library(
    name = "lingvo_tables",
    srcs = ["lingvo_tables.py"],
    data = [
        "//docs",
        "//tests/vectors",
    ],
    deps = [
        "//ciklo/core/config:carried",
        "//ciklo/core/ported:unbuilt",
        "//ciklo/core/task:hooks",
        "//ciklo/core/task:lacking",
        "//ciklo/tools/port:advice",
        "//dev:lingvo_api",
    ],
)

py_library(
    name = "lingvo_vectors",
    srcs = ["lingvo_vectors.py"],
    deps = ["//dev:build_files"],
)

py_library(
    name = "pytest_main",
    srcs = ["pytest_main.py"],
)

py_library(
    name = "record_api",
    srcs = ["record_api.py"],
    deps = [
        "//ciklo/executors:process",
        "//ciklo/tools:cli",
        "//ciklo:__init__",
        "//ciklo:trainer",
    ],
)

py_library(
    name = "record_chats",
    srcs = ["record_chats.py"],
    deps = ["//tests/support:chats"],
)

py_library(
    name = "record_conformer",
    srcs = ["record_conformer.py"],
)

py_library(
    name = "record_runs",
    srcs = ["record_runs.py"],
    deps = [
        "//ciklo/executors:process",
        "//ciklo:model_registry",
        "//ciklo:predictor",
        "//tests/support:samples",
        "//tests/support:texts",
    ],
)

py_library(
    name = "record_speech_features",
    srcs = ["record_speech_features.py"],
)

py_library(
    name = "record_twins",
    srcs = ["record_twins.py"],
    deps = ["//dev:build_files"],
)

py_library(
    name = "record_weights",
    srcs = ["record_weights.py"],
    deps = [
        "//ciklo/executors:__init__",
        "//ciklo/executors:driver",
        "//ciklo/executors:process",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "whisper_models",
    srcs = ["whisper_models.py"],
)

exports_files(["pytest_main.py"])
