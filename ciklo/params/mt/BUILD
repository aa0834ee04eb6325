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
    name = "multi30k",
    srcs = ["multi30k.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/task:base_model_params",
        "//ciklo/core/task:multitask",
        "//ciklo/core/task:program",
        "//ciklo/core/training:task_scheduler",
        "//ciklo/params/mt:__init__",
        "//ciklo/params/mt:text",
        "//ciklo/params:__init__",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "quantised",
    srcs = ["quantised.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo/params/mt:__init__",
        "//ciklo/params/mt:multi30k",
        "//ciklo/params:__init__",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "text",
    srcs = ["text.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/inputs:sequence_input",
        "//ciklo/core/task:base_model_params",
        "//ciklo/core/task:program",
        "//ciklo/core/training:optimizer",
        "//ciklo/core/training:schedule",
        "//ciklo/params/mt:__init__",
        "//ciklo/params:__init__",
        "//ciklo/tasks/mt:translation",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)
