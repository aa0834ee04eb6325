# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_test")

package(
    default_visibility = ["//visibility:public"],
)

py_test(
    name = "as_eager_test",
    size = "large",
    srcs = [
        "as_eager_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/state/as_eager_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core:base_layer",
        "//ciklo/core:py_utils",
        "//ciklo/core:summary_utils",
        "//ciklo/core:test_utils",
        "//tests/support:runs",
        "//tests/support:steps",
        "//:everything",
    ],
)

py_test(
    name = "layouts_test",
    size = "large",
    srcs = [
        "layouts_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/state/layouts_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/base:mesh",
        "//ciklo/core/state:layouts",
        "//ciklo/core/state:specs",
        "//ciklo/core:errors",
        "//:everything",
    ],
)

py_test(
    name = "naming_test",
    size = "large",
    srcs = [
        "naming_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/state/naming_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core:base_layer",
        "//ciklo/core:errors",
        "//ciklo/core:model_analysis",
        "//ciklo/core:optimizer",
        "//ciklo/core:py_utils",
        "//ciklo:compat",
        "//tests/support:steps",
        "//:everything",
    ],
)

py_test(
    name = "pieces_test",
    size = "large",
    srcs = [
        "pieces_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/state/pieces_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/state:first_values",
        "//ciklo/core/state:lazy",
        "//ciklo/core/state:philox",
        "//:everything",
    ],
)

py_test(
    name = "specs_test",
    size = "large",
    srcs = [
        "specs_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/state/specs_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core/state:variables",
        "//ciklo/core/training:averaging",
        "//ciklo/core:base_layer",
        "//ciklo/core:errors",
        "//ciklo/core:optimizer",
        "//ciklo/core:py_utils",
        "//ciklo/tools:inspection",
        "//ciklo:model_registry",
        "//tests/support:steps",
        "//:everything",
    ],
)
