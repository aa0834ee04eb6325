# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/params:__subpackages__",
        "//ciklo/tools:__subpackages__",
        "//ciklo:__pkg__",
        "//tests:__subpackages__",
    ],
)

py_library(
    name = "__init__",
    srcs = ["__init__.py"],
    deps = [
        "//ciklo/params:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "compression",
    srcs = ["compression.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/inputs:sequence_input",
        "//ciklo/core/task:base_model_params",
        "//ciklo/core/task:program",
        "//ciklo/core/text:spans",
        "//ciklo/core/training:optimizer",
        "//ciklo/params/summarization:__init__",
        "//ciklo/params:__init__",
        "//ciklo/params:recipes",
        "//ciklo/tasks/summarization:draft_edit",
        "//ciklo/tasks/summarization:draft_refine",
        "//ciklo/tasks/summarization:inputs",
        "//ciklo/tasks/summarization:pointer_generator",
        "//ciklo/tasks/summarization:transformer",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)
