# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library", "py_test")

package(
    default_visibility = ["//visibility:public"],
)

py_test(
    name = "accelerator_test",
    size = "large",
    srcs = [
        "accelerator_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/accelerator_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//benchmarks/accelerator:bundle",
        "//benchmarks/accelerator:lowering",
        "//benchmarks/accelerator:model",
        "//ciklo:model_registry",
        "//:everything",
    ],
)

py_library(
    name = "conftest",
    srcs = ["conftest.py"],
    deps = [
        "//ciklo/executors/base:memory",
        "//ciklo/executors:process",
        "//tests/support:commands",
    ],
)

py_test(
    name = "docs_test",
    size = "large",
    srcs = [
        "docs_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/docs_test.py"],
    data = [
        "//docs",
        "//:README.md",
        "//:pyproject.toml",
    ],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/tools:cli",
        "//ciklo:model_registry",
        "//ciklo:trainer",
        "//dev:build_files",
        "//tests/support:commands",
        "//tests/support:runs",
        "//:everything",
    ],
)

py_test(
    name = "lingvo_test",
    size = "large",
    srcs = [
        "lingvo_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/lingvo_test.py"],
    data = [
        "//tests/stored",
        "//:pyproject.toml",
    ],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:errors",
        "//ciklo/core:experiment",
        "//ciklo/core:nested_map",
        "//ciklo/executors:driver",
        "//ciklo:model_registry",
        "//ciklo:predictor",
        "//tests/ported:speller",
        "//tests/ported:tagger",
        "//tests/ported:trajectory",
        "//tests/ported:waves",
        "//tests/support:runs",
        "//:everything",
    ],
)

py_test(
    name = "reference_test",
    size = "large",
    srcs = [
        "reference_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/reference_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core/layers:dropout",
        "//ciklo/core:base_layer",
        "//ciklo/core:hyperparams",
        "//dev/reference:checks",
        "//dev/reference:contents",
        "//dev/reference:pages",
        "//:everything",
    ],
)

py_test(
    name = "stored_test",
    size = "large",
    srcs = [
        "stored_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/stored_test.py"],
    data = [
        "//tests/stored",
        "//:pyproject.toml",
    ],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo:model_registry",
        "//ciklo:predictor",
        "//tests/support:runs",
        "//tests/support:texts",
        "//:everything",
    ],
)

py_test(
    name = "trainer_test",
    size = "large",
    srcs = [
        "trainer_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/trainer_test.py"],
    data = [
        "//docs",
        "//:pyproject.toml",
    ],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/config:hyperparams_pb2",
        "//tests/support:commands",
        "//tests/support:runs",
        "//:everything",
    ],
)
