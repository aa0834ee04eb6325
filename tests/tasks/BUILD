# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_test")

package(
    default_visibility = ["//visibility:public"],
)

py_test(
    name = "buckets_test",
    size = "large",
    srcs = [
        "buckets_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/buckets_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:program",
        "//ciklo/executors:driver",
        "//tests/support:runs",
        "//tests/support:small",
        "//:everything",
    ],
)

py_test(
    name = "frozen_statistics_test",
    size = "large",
    srcs = [
        "frozen_statistics_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/frozen_statistics_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core:cluster_factory",
        "//ciklo:model_registry",
        "//:everything",
    ],
)

py_test(
    name = "kinds_test",
    size = "large",
    srcs = [
        "kinds_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/kinds_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:base_input_generator",
        "//ciklo/core:base_model",
        "//ciklo:model_registry",
        "//tests/support:classes",
        "//:everything",
    ],
)
