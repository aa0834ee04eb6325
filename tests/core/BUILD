# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_test")

package(
    default_visibility = ["//visibility:public"],
)

py_test(
    name = "by_hand_test",
    size = "large",
    srcs = [
        "by_hand_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/by_hand_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:learner",
        "//ciklo/core:optimizer",
        "//ciklo/core:py_utils",
        "//ciklo/core:schedule",
        "//:everything",
    ],
)

py_test(
    name = "caches_test",
    size = "large",
    srcs = [
        "caches_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/caches_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/decoding:interface",
        "//ciklo/core/decoding:search",
        "//ciklo/core/tensors:islands",
        "//ciklo/core:batch_major_attention",
        "//ciklo/core:cluster_factory",
        "//:everything",
    ],
)

py_test(
    name = "ctc_test",
    size = "large",
    srcs = [
        "ctc_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/ctc_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/tensors:ctc",
        "//:everything",
    ],
)

py_test(
    name = "decoding_test",
    size = "large",
    srcs = [
        "decoding_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/decoding_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/decoding:interface",
        "//ciklo/core/decoding:sampling",
        "//ciklo/core/decoding:search",
        "//ciklo/core:errors",
        "//:everything",
    ],
)

py_test(
    name = "distillation_test",
    size = "large",
    srcs = [
        "distillation_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/distillation_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:cluster_factory",
        "//ciklo/core:errors",
        "//ciklo/core:program",
        "//ciklo/core:py_utils",
        "//ciklo/executors/session:loop_form",
        "//ciklo/executors/session:runtime",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/executors/storage:logdir",
        "//ciklo/executors:driver",
        "//ciklo/tools:checkpoint",
        "//ciklo:model_registry",
        "//ciklo:predictor",
        "//tests/support:jobs",
        "//tests/support:llamas",
        "//tests/support:runs",
        "//tests/support:several",
        "//tests/support:small",
        "//tests/support:students",
        "//tests/support:texts",
        "//tests/support:toys",
        "//:everything",
    ],
)

py_test(
    name = "distributions_test",
    size = "large",
    srcs = [
        "distributions_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/distributions_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/tensors:distributions",
        "//:everything",
    ],
)

py_test(
    name = "files_test",
    size = "large",
    srcs = [
        "files_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/files_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/text:lines",
        "//ciklo/core/text:patterns",
        "//ciklo/core:errors",
        "//ciklo/core:files",
        "//:everything",
    ],
)

py_test(
    name = "generic_input_test",
    size = "large",
    srcs = [
        "generic_input_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/generic_input_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:base_input_generator",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:errors",
        "//ciklo/core:generic_input",
        "//ciklo/core:nested_map",
        "//ciklo/executors/inputs:streams",
        "//ciklo/executors:driver",
        "//ciklo:model_registry",
        "//tests/support:runs",
        "//:everything",
    ],
)

py_test(
    name = "hyperparams_test",
    size = "large",
    srcs = [
        "hyperparams_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/hyperparams_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/config:literals",
        "//ciklo/core/layers:__init__",
        "//ciklo/core:errors",
        "//ciklo/core:files",
        "//ciklo/core:hyperparams",
        "//ciklo/core:hyperparams_pb2",
        "//ciklo/core:symbolic",
        "//tests/support:vectors",
        "//:everything",
    ],
)

py_test(
    name = "learner_test",
    size = "large",
    srcs = [
        "learner_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/learner_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core:errors",
        "//ciklo/core:learner",
        "//ciklo/core:optimizer",
        "//ciklo/core:schedule",
        "//tests/support:runs",
        "//tests/support:steps",
        "//tests/support:toys",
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
    args = ["tests/core/multitask_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/task:multi_experiment",
        "//ciklo/core:base_model",
        "//ciklo/core:errors",
        "//ciklo/core:multitask_model",
        "//ciklo/core:program",
        "//ciklo:model_registry",
        "//tests/support:jobs",
        "//tests/support:several",
        "//tests/support:toys",
        "//:everything",
    ],
)

py_test(
    name = "muon_test",
    size = "large",
    srcs = [
        "muon_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/muon_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/state:variables",
        "//ciklo/core:errors",
        "//ciklo/core:optimizer",
        "//ciklo/core:py_utils",
        "//:everything",
    ],
)

py_test(
    name = "nested_map_test",
    size = "large",
    srcs = [
        "nested_map_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/nested_map_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:nested_map",
        "//tests/support:vectors",
        "//:everything",
    ],
)

py_test(
    name = "optimizer_test",
    size = "large",
    srcs = [
        "optimizer_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/optimizer_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core/state:variables",
        "//ciklo/core/training:optimizer",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:optimizer",
        "//ciklo/core:py_utils",
        "//ciklo/executors/base:graph_ops",
        "//tests/support:classes",
        "//tests/support:runs",
        "//tests/support:steps",
        "//tests/support:toys",
        "//tests/support:vectors",
        "//:everything",
    ],
)

py_test(
    name = "pretrained_test",
    size = "large",
    srcs = [
        "pretrained_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/pretrained_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/task:pretrained",
        "//ciklo/core/text:hub_files",
        "//ciklo/core/text:hub_weights",
        "//ciklo/core:errors",
        "//ciklo/executors:driver",
        "//ciklo:model_registry",
        "//tests/support:runs",
        "//tests/support:samples",
        "//:everything",
    ],
)

py_test(
    name = "pruning_test",
    size = "large",
    srcs = [
        "pruning_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/pruning_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core/training:pruning",
        "//ciklo/core:base_layer",
        "//ciklo/core:builder_layers",
        "//ciklo/core:errors",
        "//ciklo/core:optimizer",
        "//ciklo/core:pruning_utils",
        "//ciklo/core:py_utils",
        "//ciklo/executors:driver",
        "//ciklo:model_registry",
        "//ciklo:predictor",
        "//tests/support:runs",
        "//tests/support:steps",
        "//:everything",
    ],
)

py_test(
    name = "py_utils_test",
    size = "large",
    srcs = [
        "py_utils_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/py_utils_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core:base_layer",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:errors",
        "//ciklo/core:py_utils",
        "//ciklo/core:summary_utils",
        "//:everything",
    ],
)

py_test(
    name = "resampling_test",
    size = "large",
    srcs = [
        "resampling_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/resampling_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/tensors:resampling",
        "//:everything",
    ],
)

py_test(
    name = "rnnt_test",
    size = "large",
    srcs = [
        "rnnt_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/rnnt_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/tensors:rnnt",
        "//tests/support:runs",
        "//tests/support:vectors",
        "//:everything",
    ],
)

py_test(
    name = "schedule_test",
    size = "large",
    srcs = [
        "schedule_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/schedule_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:early_stop",
        "//ciklo/core:errors",
        "//ciklo/core:py_utils",
        "//ciklo/core:schedule",
        "//tests/support:classes",
        "//tests/support:vectors",
        "//:everything",
    ],
)

py_test(
    name = "steering_test",
    size = "large",
    srcs = [
        "steering_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/steering_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/decoding:interface",
        "//ciklo/core/decoding:search",
        "//ciklo/core/decoding:stops",
        "//ciklo/core:errors",
        "//tests/core:decoding_test",
        "//:everything",
    ],
)

py_test(
    name = "task_scheduler_test",
    size = "large",
    srcs = [
        "task_scheduler_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/task_scheduler_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:early_stop",
        "//ciklo/core:errors",
        "//ciklo/core:task_scheduler",
        "//:everything",
    ],
)

py_test(
    name = "transducer_search_test",
    size = "large",
    srcs = [
        "transducer_search_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/transducer_search_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/decoding:transducer",
        "//:everything",
    ],
)
