# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_test")

package(
    default_visibility = ["//visibility:public"],
)

py_test(
    name = "experiments_test",
    size = "large",
    srcs = [
        "experiments_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/export/experiments_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/audio:sound",
        "//ciklo/core:errors",
        "//ciklo/core:program",
        "//ciklo/executors/export:subgraphs",
        "//ciklo/executors:driver",
        "//ciklo:model_registry",
        "//ciklo:predictor",
        "//tests/support:exports",
        "//tests/support:runs",
        "//tests/support:samples",
        "//tests/support:texts",
        "//:everything",
    ],
)

py_test(
    name = "int8_test",
    size = "large",
    srcs = [
        "int8_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/export/int8_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/layers:fake_quant",
        "//ciklo/core:errors",
        "//ciklo/executors/export:grids",
        "//ciklo/executors/export:litert_ops",
        "//ciklo/executors/storage:logdir",
        "//ciklo/executors:driver",
        "//ciklo/params/image:digits",
        "//ciklo/tasks/image:mlp",
        "//ciklo:model_registry",
        "//ciklo:predictor",
        "//tests/support:runs",
        "//tests/support:samples",
        "//tests/support:texts",
        "//:everything",
    ],
)

py_test(
    name = "notices_test",
    size = "large",
    srcs = [
        "notices_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/export/notices_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/tools:predict",
        "//ciklo:predictor",
        "//tests/support:exports",
        "//tests/support:texts",
        "//:everything",
    ],
)

py_test(
    name = "options_test",
    size = "large",
    srcs = [
        "options_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/export/options_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:errors",
        "//ciklo/executors/storage:logdir",
        "//ciklo/executors:driver",
        "//ciklo/tasks/image:mlp",
        "//ciklo:model_registry",
        "//ciklo:predictor",
        "//tests/support:runs",
        "//:everything",
    ],
)

py_test(
    name = "safetensors_test",
    size = "large",
    srcs = [
        "safetensors_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/export/safetensors_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/state:variables",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/text:hub_weights",
        "//ciklo/core:errors",
        "//ciklo/executors/export:tensor_files",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/params/lm:gpt2",
        "//ciklo/tasks/lm:gpt2",
        "//ciklo:model_registry",
        "//ciklo:predictor",
        "//tests/support:samples",
        "//:everything",
    ],
)
