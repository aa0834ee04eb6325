# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_test")

package(
    default_visibility = ["//visibility:public"],
)

py_test(
    name = "translation_test",
    size = "large",
    srcs = [
        "translation_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/mt/translation_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:cluster_factory",
        "//ciklo/core:nested_map",
        "//ciklo:model_registry",
        "//tests/support:runs",
        "//tests/support:texts",
        "//:everything",
    ],
)
