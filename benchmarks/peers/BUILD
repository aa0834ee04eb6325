# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = ["//visibility:public"],
)

py_library(
    name = "common",
    srcs = ["common.py"],
)

py_library(
    name = "conformer_torch",
    srcs = ["conformer_torch.py"],
)

py_library(
    name = "decode_torch",
    srcs = ["decode_torch.py"],
)

py_library(
    name = "install",
    srcs = ["install.py"],
)

py_library(
    name = "speech",
    srcs = ["speech.py"],
)

py_library(
    name = "train_keras",
    srcs = ["train_keras.py"],
)

py_library(
    name = "train_torch",
    srcs = ["train_torch.py"],
)

py_library(
    name = "tune_torch",
    srcs = ["tune_torch.py"],
)
