# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_test")

package(
    default_visibility = ["//visibility:public"],
)

py_test(
    name = "chat_test",
    size = "large",
    srcs = [
        "chat_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/lm/chat_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/layers:adapters",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:errors",
        "//ciklo/executors:driver",
        "//ciklo:predictor",
        "//tests/support:chats",
        "//tests/support:llamas",
        "//tests/support:runs",
        "//:everything",
    ],
)

py_test(
    name = "conversations_test",
    size = "large",
    srcs = [
        "conversations_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/lm/conversations_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:errors",
        "//ciklo/core/text:chat_rows",
        "//ciklo/core/text:sandbox",
        "//ciklo/tasks/lm:conversations",
        "//tests/support:chats",
        "//tests/support:vectors",
        "//:everything",
    ],
)

py_test(
    name = "gpt2_test",
    size = "large",
    srcs = [
        "gpt2_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/lm/gpt2_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:cluster_factory",
        "//ciklo/core:errors",
        "//ciklo/core:nested_map",
        "//ciklo:model_registry",
        "//tests/support:runs",
        "//tests/support:samples",
        "//tests/support:vectors",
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
    args = ["tests/tasks/lm/inputs_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:cluster_factory",
        "//ciklo/core:errors",
        "//ciklo/core:tokenizers",
        "//ciklo/tasks/lm:classifier",
        "//ciklo/tasks/lm:inputs",
        "//:everything",
    ],
)

py_test(
    name = "llama_test",
    size = "large",
    srcs = [
        "llama_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/lm/llama_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/text:hub",
        "//ciklo/core/text:hub_files",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:errors",
        "//ciklo/core:nested_map",
        "//ciklo/executors:driver",
        "//ciklo/tasks/lm:generation",
        "//ciklo:model_registry",
        "//tests/support:chats",
        "//tests/support:exports",
        "//tests/support:llamas",
        "//tests/support:runs",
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
    args = ["tests/tasks/lm/models_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:cluster_factory",
        "//ciklo/core:nested_map",
        "//ciklo:model_registry",
        "//tests/support:texts",
        "//:everything",
    ],
)

py_test(
    name = "training_test",
    size = "large",
    srcs = [
        "training_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/lm/training_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:errors",
        "//tests/support:runs",
        "//tests/support:texts",
        "//:everything",
    ],
)
