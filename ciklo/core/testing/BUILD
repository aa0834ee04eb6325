# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/core/testing:__subpackages__",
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
    name = "paths",
    srcs = ["paths.py"],
    deps = [
        "//ciklo/core/testing:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "test_utils",
    srcs = ["test_utils.py"],
    deps = [
        "//ciklo/core/ported/utils:clusters",
        "//ciklo/core/ported/utils:gradients",
        "//ciklo/core/ported/utils:modes",
        "//ciklo/core/state:as_eager",
        "//ciklo/core/state:variables",
        "//ciklo/core/testing:__init__",
        "//ciklo:__init__",
    ],
)
