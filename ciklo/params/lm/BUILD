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
    name = "distilled",
    srcs = ["distilled.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/task:distillation",
        "//ciklo/params/lm:__init__",
        "//ciklo/params/lm:llama",
        "//ciklo/params/lm:shakespeare",
        "//ciklo/params:__init__",
        "//ciklo/params:recipes",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "gpt2",
    srcs = ["gpt2.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/text:hub",
        "//ciklo/params/lm:__init__",
        "//ciklo/params/lm:shakespeare",
        "//ciklo/params:__init__",
        "//ciklo/params:recipes",
        "//ciklo/tasks/lm:gpt2",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "llama",
    srcs = ["llama.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/task:base_model_params",
        "//ciklo/core/task:program",
        "//ciklo/core/text:hub",
        "//ciklo/params/lm:__init__",
        "//ciklo/params/lm:shakespeare",
        "//ciklo/params:__init__",
        "//ciklo/params:recipes",
        "//ciklo/tasks/lm:chat",
        "//ciklo/tasks/lm:conversations",
        "//ciklo/tasks/lm:llama",
        "//ciklo/tasks/lm:llama_config",
        "//ciklo/tasks/lm:preference",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "ptb",
    srcs = ["ptb.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/task:base_model_params",
        "//ciklo/core/task:program",
        "//ciklo/core/text:word_lists",
        "//ciklo/core/training:optimizer",
        "//ciklo/params/lm:__init__",
        "//ciklo/params:__init__",
        "//ciklo/params:recipes",
        "//ciklo/tasks/lm:inputs",
        "//ciklo/tasks/lm:language_model",
        "//ciklo/tasks/lm:lstm",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "shakespeare",
    srcs = ["shakespeare.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:sublayers",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/task:base_model_params",
        "//ciklo/core/task:program",
        "//ciklo/core/text:word_lists",
        "//ciklo/params/lm:__init__",
        "//ciklo/params:__init__",
        "//ciklo/params:recipes",
        "//ciklo/tasks/lm:classifier",
        "//ciklo/tasks/lm:inputs",
        "//ciklo/tasks/lm:language_model",
        "//ciklo/tasks/lm:transformer_xl",
        "//ciklo/tasks/lm:xlnet",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "synthetic",
    srcs = ["synthetic.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:sublayers",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/task:base_model_params",
        "//ciklo/core/task:program",
        "//ciklo/params/lm:__init__",
        "//ciklo/params:__init__",
        "//ciklo/params:recipes",
        "//ciklo/tasks/lm:language_model",
        "//ciklo/tasks/lm:synthetic",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)
