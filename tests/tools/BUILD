# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_test")

package(
    default_visibility = ["//visibility:public"],
)

py_test(
    name = "checkpoint_test",
    size = "large",
    srcs = [
        "checkpoint_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tools/checkpoint_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:errors",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/tools:checkpoint",
        "//tests/support:runs",
        "//:everything",
    ],
)

py_test(
    name = "cli_test",
    size = "large",
    srcs = [
        "cli_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tools/cli_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo:model_registry",
        "//tests/support:runs",
        "//:everything",
    ],
)

py_test(
    name = "examples_test",
    size = "large",
    srcs = [
        "examples_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tools/examples_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/tasks/lm:conversations",
        "//ciklo/tools:examples",
        "//ciklo:model_registry",
        "//tests/support:chats",
        "//tests/support:texts",
        "//:everything",
    ],
)

py_test(
    name = "port_test",
    size = "large",
    srcs = [
        "port_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tools/port_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/tools/port:gaps",
        "//ciklo/tools/port:imports",
        "//tests/support:runs",
        "//:everything",
    ],
)

py_test(
    name = "predict_test",
    size = "large",
    srcs = [
        "predict_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tools/predict_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:errors",
        "//ciklo/core:py_utils",
        "//ciklo/executors:driver",
        "//ciklo/tasks/image:mlp",
        "//ciklo/tools:predict",
        "//ciklo:model_registry",
        "//ciklo:predictor",
        "//tests/support:runs",
        "//:everything",
    ],
)

py_test(
    name = "preflight_memory_test",
    size = "large",
    srcs = [
        "preflight_memory_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tools/preflight_memory_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/executors/session/devices:tpu",
        "//ciklo/executors/session/devices:tpu_compiler",
        "//ciklo/executors/session:sessions",
        "//ciklo/tools:preflight",
        "//tests/support:toys",
        "//:everything",
    ],
)

py_test(
    name = "preflight_mesh_test",
    size = "large",
    srcs = [
        "preflight_mesh_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tools/preflight_mesh_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//tests/support:runs",
        "//:everything",
    ],
)

py_test(
    name = "preflight_pjrt_test",
    size = "large",
    srcs = [
        "preflight_pjrt_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tools/preflight_pjrt_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/executors/base:cache",
        "//tests/support:commands",
        "//tests/support:runs",
        "//tests/support:small",
        "//:everything",
    ],
)

py_test(
    name = "preflight_tasks_test",
    size = "large",
    srcs = [
        "preflight_tasks_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tools/preflight_tasks_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/executors/session/devices:tpu",
        "//ciklo/executors/session/devices:tpu_compiler",
        "//ciklo/executors/session:sessions",
        "//ciklo/executors:driver",
        "//ciklo/tools:preflight",
        "//ciklo:model_registry",
        "//tests/support:runs",
        "//tests/support:samples",
        "//tests/support:texts",
        "//tests/support:toys",
        "//:everything",
    ],
)

py_test(
    name = "preflight_test",
    size = "large",
    srcs = [
        "preflight_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tools/preflight_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//tests/support:commands",
        "//tests/support:runs",
        "//:everything",
    ],
)

py_test(
    name = "report_test",
    size = "large",
    srcs = [
        "report_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tools/report_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:errors",
        "//ciklo/core:plot",
        "//ciklo/executors/storage:events",
        "//ciklo/executors/storage:scores",
        "//ciklo/tools/report:page",
        "//ciklo/tools/report:reading",
        "//:everything",
    ],
)
