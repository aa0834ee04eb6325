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
        "//ciklo/params/retrieval:__init__",
        "//ciklo/params/retrieval:text",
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
        "//ciklo/params/retrieval:__init__",
        "//ciklo/params:__init__",
        "//ciklo/params:recipes",
        "//ciklo/tasks/retrieval:dual_encoder",
        "//ciklo/tasks/retrieval:text_encoder",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)
