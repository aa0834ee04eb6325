# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_test")

package(
    default_visibility = ["//visibility:public"],
)

py_test(
    name = "arrow_test",
    size = "large",
    srcs = [
        "arrow_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/text/arrow_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/text:arrow",
        "//ciklo/core/text:patterns",
        "//ciklo/core/text:records",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:errors",
        "//ciklo/tasks/lm:conversations",
        "//ciklo/tools:predict_inputs",
        "//ciklo:model_registry",
        "//tests/support:chats",
        "//tests/support:runs",
        "//tests/support:texts",
        "//:everything",
    ],
)

py_test(
    name = "building_test",
    size = "large",
    srcs = [
        "building_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/text/building_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/base:progress",
        "//ciklo/core/data:workers",
        "//ciklo/core/inputs:sequence_input",
        "//ciklo/core/inputs:text_input",
        "//ciklo/core/text:bulk",
        "//ciklo/core/text:corpus",
        "//ciklo/core/text:corpus_writer",
        "//ciklo/core/text:hub",
        "//ciklo/core/text:lines",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:errors",
        "//ciklo/core:tokenizers",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/jobs:supervisor",
        "//ciklo/executors/storage:opening",
        "//ciklo/tasks/lm:conversations",
        "//ciklo/tasks/lm:inputs",
        "//ciklo/tasks/summarization:inputs",
        "//ciklo/tools:cli",
        "//ciklo:model_registry",
        "//tests/support:chats",
        "//tests/support:commands",
        "//tests/support:jobs",
        "//tests/support:runs",
        "//tests/support:texts",
        "//:everything",
    ],
)

py_test(
    name = "error_rates_test",
    size = "large",
    srcs = [
        "error_rates_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/text/error_rates_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/text:error_rates",
        "//ciklo/core:errors",
        "//:everything",
    ],
)

py_test(
    name = "hub_test",
    size = "large",
    srcs = [
        "hub_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/text/hub_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/text:hub",
        "//ciklo/core:tokenizers",
        "//tests/support:chats",
        "//tests/support:vectors",
        "//:everything",
    ],
)

py_test(
    name = "in_graph_test",
    size = "large",
    srcs = [
        "in_graph_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/text/in_graph_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/text:hub",
        "//ciklo/core:tokenizers",
        "//tests/support:classes",
        "//tests/support:samples",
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
    args = ["tests/core/text/inputs_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/text:__init__",
        "//ciklo/core/text:packing",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:errors",
        "//ciklo/core:tokenizers",
        "//ciklo/executors/inputs:shuffling",
        "//tests/support:runs",
        "//tests/support:texts",
        "//:everything",
    ],
)

py_test(
    name = "records_test",
    size = "large",
    srcs = [
        "records_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/text/records_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/text:lines",
        "//ciklo/core/text:patterns",
        "//ciklo/core/text:records",
        "//ciklo/core/text:tfrecords",
        "//ciklo/core:errors",
        "//:everything",
    ],
)

py_test(
    name = "round_trip_test",
    size = "large",
    srcs = [
        "round_trip_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/text/round_trip_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/text:piece_learning",
        "//ciklo/core:errors",
        "//ciklo/core:tokenizers",
        "//:everything",
    ],
)

py_test(
    name = "scores_test",
    size = "large",
    srcs = [
        "scores_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/text/scores_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/decoding:risk",
        "//ciklo/core/text:scores",
        "//:everything",
    ],
)

py_test(
    name = "served_test",
    size = "large",
    srcs = [
        "served_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/text/served_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/text:__init__",
        "//ciklo/core/text:served",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:tokenizers",
        "//:everything",
    ],
)

py_test(
    name = "tokenizers_test",
    size = "large",
    srcs = [
        "tokenizers_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/text/tokenizers_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:errors",
        "//ciklo/core:tokenizers",
        "//tests/support:texts",
        "//:everything",
    ],
)

py_test(
    name = "vocabulary_files_test",
    size = "large",
    srcs = [
        "vocabulary_files_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/text/vocabulary_files_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:errors",
        "//ciklo/core:tokenizers",
        "//:everything",
    ],
)
