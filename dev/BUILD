# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library", "py_test")

package(
    default_visibility = ["//visibility:public"],
)

py_library(
    name = "build_files",
    srcs = ["build_files.py"],
)

py_test(
    name = "run_test",
    size = "large",
    srcs = [
        "run_test.py",
        "//dev:run_test.py",
    ],
    args = ["dev/run_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:run_test.py",
    deps = ["//:everything"],
)

exports_files(["run_test.py"])
