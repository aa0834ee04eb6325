# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_test")

package(
    default_visibility = ["//visibility:public"],
)

py_test(
    name = "bert_test",
    size = "large",
    srcs = [
        "bert_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/summarization/bert_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:errors",
        "//ciklo/tasks/lm:bert",
        "//ciklo/tasks/summarization:bert_score",
        "//ciklo:model_registry",
        "//tests/support:samples",
        "//:everything",
    ],
)

py_test(
    name = "edits_test",
    size = "large",
    srcs = [
        "edits_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/summarization/edits_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/tasks/summarization:edits",
        "//:everything",
    ],
)

py_test(
    name = "inputs_test",
    size = "large",
    srcs = [
        "inputs_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/summarization/inputs_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:cluster_factory",
        "//ciklo/tasks/summarization:inputs",
        "//:everything",
    ],
)

py_test(
    name = "mixture_test",
    size = "large",
    srcs = [
        "mixture_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/summarization/mixture_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/tasks/summarization:mixture",
        "//:everything",
    ],
)

py_test(
    name = "models_test",
    size = "large",
    srcs = [
        "models_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/summarization/models_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:cluster_factory",
        "//ciklo/core:errors",
        "//ciklo/core:nested_map",
        "//ciklo/executors/session:loop_form",
        "//ciklo:model_registry",
        "//tests/support:runs",
        "//tests/support:samples",
        "//tests/support:texts",
        "//:everything",
    ],
)
