# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_test")

package(
    default_visibility = ["//visibility:public"],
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
        "//ciklo:model_registry",
        "//tests/support:samples",
        "//tests/support:texts",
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
