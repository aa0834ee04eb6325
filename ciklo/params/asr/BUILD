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
    name = "an4",
    srcs = ["an4.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:normalization",
        "//ciklo/core/task:base_model_params",
        "//ciklo/core/task:program",
        "//ciklo/core/text:subwords",
        "//ciklo/core/training:muon",
        "//ciklo/params/asr:__init__",
        "//ciklo/params:__init__",
        "//ciklo/params:recipes",
        "//ciklo/tasks/asr:ctc",
        "//ciklo/tasks/asr:inputs",
        "//ciklo/tasks/asr:las",
        "//ciklo/tasks/asr:transducer",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "whisper",
    srcs = ["whisper.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/task:base_model_params",
        "//ciklo/core/task:program",
        "//ciklo/params/asr:__init__",
        "//ciklo/params:__init__",
        "//ciklo/params:recipes",
        "//ciklo/tasks/asr:inputs",
        "//ciklo/tasks/asr:whisper",
        "//ciklo/tasks/asr:whisper_text",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)
