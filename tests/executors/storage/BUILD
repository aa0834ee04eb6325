# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_test")

package(
    default_visibility = ["//visibility:public"],
)

py_test(
    name = "checkpoints_test",
    size = "large",
    srcs = [
        "checkpoints_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/storage/checkpoints_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:errors",
        "//ciklo/executors/base:bundles",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/executors/storage:logdir",
        "//ciklo/executors/storage:saver",
        "//ciklo/executors/storage:scores",
        "//tests/support:jobs",
        "//tests/support:runs",
        "//tests/support:toys",
        "//:everything",
    ],
)

py_test(
    name = "claim_test",
    size = "large",
    srcs = [
        "claim_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/storage/claim_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/base:files",
        "//ciklo/core:errors",
        "//ciklo/executors/storage:claim",
        "//:everything",
    ],
)

py_test(
    name = "events_test",
    size = "large",
    srcs = [
        "events_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/storage/events_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:errors",
        "//ciklo/executors/storage:events",
        "//:everything",
    ],
)

py_test(
    name = "frozen_test",
    size = "large",
    srcs = [
        "frozen_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/storage/frozen_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:base_model",
        "//ciklo/core:errors",
        "//ciklo/core:py_utils",
        "//ciklo/executors/base:bundles",
        "//ciklo/executors/session:state",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/executors/storage:frozen",
        "//ciklo/executors/storage:outdated",
        "//ciklo/executors:driver",
        "//ciklo/tools:checkpoint",
        "//tests/support:hosts",
        "//tests/support:jobs",
        "//tests/support:runs",
        "//tests/support:samples",
        "//tests/support:toys",
        "//:everything",
    ],
)

py_test(
    name = "provenance_test",
    size = "large",
    srcs = [
        "provenance_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/storage/provenance_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:errors",
        "//ciklo/tools:checkpoint",
        "//ciklo:model_registry",
        "//ciklo:predictor",
        "//tests/support:jobs",
        "//tests/support:runs",
        "//:everything",
    ],
)

py_test(
    name = "warm_start_test",
    size = "large",
    srcs = [
        "warm_start_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/storage/warm_start_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:errors",
        "//ciklo/executors/storage:warm_start",
        "//tests/support:runs",
        "//tests/support:toys",
        "//:everything",
    ],
)
