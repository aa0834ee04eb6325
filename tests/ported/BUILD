# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library", "py_test")

package(
    default_visibility = ["//visibility:public"],
)

py_test(
    name = "methods_test",
    size = "large",
    srcs = [
        "methods_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/ported/methods_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core:base_input_generator",
        "//ciklo/core:base_layer",
        "//ciklo/core:base_model",
        "//ciklo/core:base_model_params",
        "//ciklo/core:batch_major_attention",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:datasource",
        "//ciklo/core:early_stop",
        "//ciklo/core:hyperparams",
        "//ciklo/core:learner",
        "//ciklo/core:metrics",
        "//ciklo/core:optimizer",
        "//ciklo/core:plot",
        "//ciklo/core:py_utils",
        "//ciklo/core:schedule",
        "//ciklo/core:test_utils",
        "//ciklo:compat",
        "//:everything",
    ],
)

py_library(
    name = "speller",
    srcs = ["speller.py"],
    data = ["lines.txt"],
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core:base_input_generator",
        "//ciklo/core:base_model",
        "//ciklo/core:base_model_params",
        "//ciklo/core:batch_major_attention",
        "//ciklo/core:generic_input",
        "//ciklo/core:metrics",
        "//ciklo/core:optimizer",
        "//ciklo/core:program",
        "//ciklo/core:py_utils",
        "//ciklo/core:schedule",
        "//ciklo/core:tokenizers",
        "//ciklo:compat",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "stripes",
    srcs = ["stripes.py"],
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core:base_input_generator",
        "//ciklo/core:base_layer",
        "//ciklo/core:base_model",
        "//ciklo/core:base_model_params",
        "//ciklo/core:metrics",
        "//ciklo/core:optimizer",
        "//ciklo/core:program",
        "//ciklo/core:py_utils",
        "//ciklo/core:schedule",
        "//ciklo:compat",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "tagger",
    srcs = ["tagger.py"],
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core:attention",
        "//ciklo/core:base_input_generator",
        "//ciklo/core:base_model",
        "//ciklo/core:base_model_params",
        "//ciklo/core:learner",
        "//ciklo/core:metrics",
        "//ciklo/core:optimizer",
        "//ciklo/core:plot",
        "//ciklo/core:py_utils",
        "//ciklo/core:rnn_cell",
        "//ciklo/core:rnn_layers",
        "//ciklo/core:schedule",
        "//ciklo/core:summary_utils",
        "//ciklo:compat",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "trajectory",
    srcs = ["trajectory.py"],
    deps = [
        "//ciklo/core:cluster_factory",
        "//ciklo/core:py_utils",
        "//ciklo:compat",
        "//ciklo:model_registry",
    ],
)

py_test(
    name = "twins_test",
    size = "large",
    srcs = [
        "twins_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/ported/twins_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/state:as_eager",
        "//tests/support:twins",
        "//:everything",
    ],
)

py_test(
    name = "unit_test",
    size = "large",
    srcs = [
        "unit_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/ported/unit_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core:base_input_generator",
        "//ciklo/core:base_layer",
        "//ciklo/core:base_model",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:datasource",
        "//ciklo/core:early_stop",
        "//ciklo/core:generic_input",
        "//ciklo/core:hyperparams",
        "//ciklo/core:learner",
        "//ciklo/core:metrics",
        "//ciklo/core:optimizer",
        "//ciklo/core:py_utils",
        "//ciklo/core:schedule",
        "//ciklo/core:test_utils",
        "//ciklo/core:tokenizers",
        "//ciklo:compat",
        "//:everything",
    ],
)

py_library(
    name = "waves",
    srcs = ["waves.py"],
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core:base_input_generator",
        "//ciklo/core:base_layer",
        "//ciklo/core:base_model",
        "//ciklo/core:base_model_params",
        "//ciklo/core:datasource",
        "//ciklo/core:metrics",
        "//ciklo/core:optimizer",
        "//ciklo/core:plot",
        "//ciklo/core:py_utils",
        "//ciklo/core:schedule",
        "//ciklo/core:summary_utils",
        "//ciklo:compat",
        "//ciklo:model_registry",
    ],
)
