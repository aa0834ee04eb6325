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
    name = "digits",
    srcs = ["digits.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/task:base_model_params",
        "//ciklo/core/training:schedule",
        "//ciklo/params/image:__init__",
        "//ciklo/params:__init__",
        "//ciklo/tasks/image:classifier",
        "//ciklo/tasks/image:convnet",
        "//ciklo/tasks/image:inputs",
        "//ciklo/tasks/image:mlp",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "fashion_distilled",
    srcs = ["fashion_distilled.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/task:distillation",
        "//ciklo/params/image:__init__",
        "//ciklo/params/image:fashion_small",
        "//ciklo/params:__init__",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "fashion_mlp",
    srcs = ["fashion_mlp.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/task:program",
        "//ciklo/params/image:__init__",
        "//ciklo/params/image:digits",
        "//ciklo/params/image:mnist",
        "//ciklo/params:__init__",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "fashion_mnist",
    srcs = ["fashion_mnist.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/training:optimizer",
        "//ciklo/core/training:schedule",
        "//ciklo/params/image:__init__",
        "//ciklo/params/image:mnist",
        "//ciklo/params:__init__",
        "//ciklo/tasks/image:classifier",
        "//ciklo/tasks/image:mixing",
        "//ciklo/tasks/image:resnet",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "fashion_small",
    srcs = ["fashion_small.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/training:schedule",
        "//ciklo/params/image:__init__",
        "//ciklo/params/image:fashion_mnist",
        "//ciklo/params/image:mnist",
        "//ciklo/params:__init__",
        "//ciklo/tasks/image:classifier",
        "//ciklo/tasks/image:convnet",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "mnist",
    srcs = ["mnist.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/task:base_model_params",
        "//ciklo/core/training:schedule",
        "//ciklo/params/image:__init__",
        "//ciklo/params:__init__",
        "//ciklo/tasks/image:classifier",
        "//ciklo/tasks/image:convnet",
        "//ciklo/tasks/image:inputs",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)
