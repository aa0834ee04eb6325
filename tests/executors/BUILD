# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_test")

package(
    default_visibility = ["//visibility:public"],
)

py_test(
    name = "adapter_test",
    size = "large",
    srcs = [
        "adapter_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/adapter_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:base_input_generator",
        "//ciklo/core:errors",
        "//ciklo/core:hooks",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/inputs:streams",
        "//ciklo/executors/session/devices:local",
        "//ciklo/executors:driver",
        "//tests/support:runs",
        "//tests/support:toys",
        "//:everything",
    ],
)

py_test(
    name = "buckets_test",
    size = "large",
    srcs = [
        "buckets_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/buckets_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/inputs:bucketed_input",
        "//ciklo/core/inputs:sequence_input",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:errors",
        "//ciklo/core:program",
        "//ciklo/core:py_utils",
        "//ciklo/core:tokenizers",
        "//ciklo/executors/engine:options",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/inputs:bounds",
        "//ciklo/executors/inputs:bucketed",
        "//ciklo/executors/inputs:shares",
        "//ciklo/executors/inputs:streams",
        "//ciklo/executors:driver",
        "//ciklo:model_registry",
        "//tests/support:buckets",
        "//tests/support:hosts",
        "//tests/support:runs",
        "//tests/support:toys",
        "//:everything",
    ],
)

py_test(
    name = "flops_test",
    size = "large",
    srcs = [
        "flops_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/flops_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/state:scan",
        "//ciklo/executors/tracing:flops",
        "//ciklo/executors:driver",
        "//tests/support:meshes",
        "//:everything",
    ],
)

py_test(
    name = "inner_sums_test",
    size = "large",
    srcs = [
        "inner_sums_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/inner_sums_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core/state:step_context",
        "//ciklo/core:optimizer",
        "//ciklo/core:py_utils",
        "//ciklo/executors:driver",
        "//tests/support:runs",
        "//tests/support:several",
        "//tests/support:toys",
        "//:everything",
    ],
)

py_test(
    name = "long_calls_test",
    size = "large",
    srcs = [
        "long_calls_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/long_calls_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core:base_model",
        "//ciklo/core:program",
        "//ciklo/executors/jobs:curves",
        "//ciklo/executors:driver",
        "//ciklo:model_registry",
        "//tests/support:runs",
        "//tests/support:toys",
        "//:everything",
    ],
)

py_test(
    name = "loop_form_test",
    size = "large",
    srcs = [
        "loop_form_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/loop_form_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:errors",
        "//ciklo/core:program",
        "//ciklo/core:py_utils",
        "//ciklo/executors/session/devices:device",
        "//ciklo/executors/session:feeds",
        "//ciklo/executors/session:loop_form",
        "//ciklo/executors/session:runtime",
        "//ciklo/executors/session:sessions",
        "//ciklo/executors:driver",
        "//tests/support:toys",
        "//:everything",
    ],
)

py_test(
    name = "loop_test",
    size = "large",
    srcs = [
        "loop_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/loop_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//tests/support:runs",
        "//tests/support:toys",
        "//:everything",
    ],
)

py_test(
    name = "mixed_test",
    size = "large",
    srcs = [
        "mixed_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/mixed_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:cluster_factory",
        "//ciklo/core:errors",
        "//ciklo/core:tokenizers",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/inputs:mixed",
        "//ciklo/executors/inputs:shares",
        "//ciklo/executors/inputs:streams",
        "//ciklo/tasks/lm:conversations",
        "//ciklo/tasks/lm:inputs",
        "//ciklo:model_registry",
        "//tests/support:chats",
        "//tests/support:jobs",
        "//tests/support:runs",
        "//tests/support:texts",
        "//:everything",
    ],
)

py_test(
    name = "multitask_test",
    size = "large",
    srcs = [
        "multitask_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/multitask_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:errors",
        "//ciklo/core:optimizer",
        "//ciklo/core:task_scheduler",
        "//tests/support:jobs",
        "//tests/support:runs",
        "//tests/support:several",
        "//:everything",
    ],
)

py_test(
    name = "per_replica_test",
    size = "large",
    srcs = [
        "per_replica_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/per_replica_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core:base_input_generator",
        "//ciklo/core:base_model",
        "//ciklo/core:base_model_params",
        "//ciklo/core:errors",
        "//ciklo/core:experiment",
        "//ciklo/core:program",
        "//ciklo/core:py_utils",
        "//ciklo/executors/session/devices:local",
        "//ciklo/executors:driver",
        "//:everything",
    ],
)

py_test(
    name = "sorting_test",
    size = "large",
    srcs = [
        "sorting_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/sorting_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:cluster_factory",
        "//ciklo/executors/inputs:streams",
        "//ciklo/executors:driver",
        "//ciklo:model_registry",
        "//tests/ported:speller",
        "//tests/support:runs",
        "//:everything",
    ],
)

py_test(
    name = "summaries_test",
    size = "large",
    srcs = [
        "summaries_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/summaries_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//tests/support:commands",
        "//tests/support:runs",
        "//tests/support:toys",
        "//:everything",
    ],
)
