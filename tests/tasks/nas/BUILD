# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_test")

package(
    default_visibility = ["//visibility:public"],
)

py_test(
    name = "costs_test",
    size = "large",
    srcs = [
        "costs_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/nas/costs_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:cluster_factory",
        "//ciklo/tasks/nas:costs",
        "//ciklo:model_registry",
        "//:everything",
    ],
)

py_test(
    name = "search_test",
    size = "large",
    srcs = [
        "search_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/nas/search_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//benchmarks:search",
        "//ciklo/core/base:errors",
        "//ciklo/core/state:randomness",
        "//ciklo/executors:driver",
        "//ciklo/tasks/nas:gates",
        "//ciklo/tasks/nas:operations",
        "//ciklo:model_registry",
        "//tests/support:runs",
        "//tests/support:small",
        "//:everything",
    ],
)
