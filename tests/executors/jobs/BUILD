# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_test")

package(
    default_visibility = ["//visibility:public"],
)

py_test(
    name = "multitask_test",
    size = "large",
    srcs = [
        "multitask_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/jobs/multitask_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:errors",
        "//ciklo/executors/jobs:launch",
        "//ciklo/executors/jobs:roles",
        "//ciklo:model_registry",
        "//ciklo:predictor",
        "//tests/support:hosts",
        "//tests/support:jobs",
        "//tests/support:runs",
        "//tests/support:several",
        "//tests/support:small",
        "//:everything",
    ],
)

py_test(
    name = "profiling_test",
    size = "large",
    srcs = [
        "profiling_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/jobs/profiling_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:errors",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/jobs:profiling",
        "//ciklo/executors/jobs:progress",
        "//tests/support:runs",
        "//:everything",
    ],
)

py_test(
    name = "resume_test",
    size = "large",
    srcs = [
        "resume_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/jobs/resume_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//tests/support:chaos",
        "//tests/support:commands",
        "//tests/support:runs",
        "//:everything",
    ],
)

py_test(
    name = "roles_test",
    size = "large",
    srcs = [
        "roles_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/jobs/roles_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:errors",
        "//ciklo/executors/jobs:roles",
        "//:everything",
    ],
)

py_test(
    name = "settings_test",
    size = "large",
    srcs = [
        "settings_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/jobs/settings_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:early_stop",
        "//ciklo/core:errors",
        "//ciklo/core:optimizer",
        "//ciklo/core:schedule",
        "//ciklo/executors:driver",
        "//ciklo:model_registry",
        "//tests/support:jobs",
        "//tests/support:runs",
        "//tests/support:toys",
        "//:everything",
    ],
)

py_test(
    name = "side_test",
    size = "large",
    srcs = [
        "side_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/jobs/side_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//tests/support:commands",
        "//tests/support:runs",
        "//:everything",
    ],
)

py_test(
    name = "watching_test",
    size = "large",
    srcs = [
        "watching_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/jobs/watching_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:errors",
        "//ciklo/core:files",
        "//ciklo/executors/base:peaks",
        "//ciklo/executors/jobs:progress",
        "//ciklo/executors/jobs:throughput",
        "//ciklo/executors/jobs:tracking",
        "//ciklo/executors/programs:results",
        "//ciklo/executors/programs:training",
        "//ciklo/executors/storage:events",
        "//ciklo/tools/report:page",
        "//ciklo/tools/report:reading",
        "//tests/support:jobs",
        "//tests/support:runs",
        "//tests/support:toys",
        "//:everything",
    ],
)
