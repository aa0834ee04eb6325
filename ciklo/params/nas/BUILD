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
        "//ciklo/core/training:schedule",
        "//ciklo/params/image:digits",
        "//ciklo/params/nas:__init__",
        "//ciklo/params:__init__",
        "//ciklo/tasks/nas:search",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "fashion_mnist",
    srcs = ["fashion_mnist.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/training:schedule",
        "//ciklo/params/image:fashion_mnist",
        "//ciklo/params/image:mnist",
        "//ciklo/params/nas:__init__",
        "//ciklo/params/nas:digits",
        "//ciklo/params:__init__",
        "//ciklo/tasks/nas:operations",
        "//ciklo:__init__",
        "//ciklo:model_registry",
    ],
)
