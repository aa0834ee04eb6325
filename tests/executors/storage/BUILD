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
        "//ciklo/executors/jobs:context",
        "//ciklo/executors/jobs:launch",
        "//ciklo/executors/jobs:roles",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/executors/storage:claim",
        "//ciklo/executors/storage:logdir",
        "//ciklo/executors/storage:saver",
        "//ciklo/executors/storage:scores",
        "//ciklo/executors:monitor",
        "//ciklo/executors:runtime",
        "//tests/support:runs",
        "//tests/support:toys",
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
