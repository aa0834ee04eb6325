# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = ["//visibility:public"],
)

py_library(
    name = "base",
    srcs = ["base.py"],
    deps = [
        "//ciklo/core/layers:__init__",
        "//tests/support:twins",
    ],
)
