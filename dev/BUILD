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
    name = "lingvo_vectors",
    srcs = ["lingvo_vectors.py"],
    deps = ["//dev:build_files"],
)

py_library(
    name = "pytest_main",
    srcs = ["pytest_main.py"],
)

exports_files(["pytest_main.py"])
