# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_test")

package(
    default_visibility = ["//visibility:public"],
)

py_test(
    name = "processes_test",
    size = "large",
    srcs = [
        "processes_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tools/sweep/processes_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//tests/support:commands",
        "//tests/support:runs",
        "//tests/support:sweeps",
        "//:everything",
    ],
)

py_test(
    name = "ranges_test",
    size = "large",
    srcs = [
        "ranges_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tools/sweep/ranges_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:literals",
        "//ciklo/tools/sweep:ranges",
        "//:everything",
    ],
)

py_test(
    name = "sweep_test",
    size = "large",
    srcs = [
        "sweep_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tools/sweep/sweep_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/executors/storage:scores",
        "//ciklo/tools/sweep:children",
        "//ciklo/tools/sweep:folder",
        "//ciklo/tools/sweep:picture",
        "//ciklo/tools/sweep:plan",
        "//ciklo/tools/sweep:study",
        "//ciklo/tools/sweep:table",
        "//ciklo/tools/sweep:watching",
        "//ciklo/tools:cli",
        "//ciklo:model_registry",
        "//tests/support:commands",
        "//tests/support:stand_in",
        "//tests/support:sweeps",
        "//:everything",
    ],
)
