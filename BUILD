# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_binary", "py_library")

package(
    default_visibility = ["//visibility:public"],
)

py_library(
    name = "library",
    deps = [
        "//ciklo:compat",
        "//ciklo/core:__init__",
        "//ciklo/core:base_input_generator",
        "//ciklo/core:base_layer",
        "//ciklo/core:base_model",
        "//ciklo/core:base_model_params",
        "//ciklo/core:cluster_factory",
        "//ciklo/core/config:__init__",
        "//ciklo/core/config:hyperparams_pb2",
        "//ciklo/core/config:literals",
        "//ciklo/core/config:proto",
        "//ciklo/core/config:text",
        "//ciklo/core/config:tree",
        "//ciklo/core/config:validation",
        "//ciklo/core:early_stop",
        "//ciklo/core:errors",
        "//ciklo/core:experiment",
        "//ciklo/core:files",
        "//ciklo/core:host_field",
        "//ciklo/core:hyperparams",
        "//ciklo/core/layers:__init__",
        "//ciklo/core/layers:activations",
        "//ciklo/core/layers:conv",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:linear",
        "//ciklo/core/layers:normalization",
        "//ciklo/core/layers:pooling",
        "//ciklo/core/layers:softmax",
        "//ciklo/core:learner",
        "//ciklo/core:metrics",
        "//ciklo/core:model_analysis",
        "//ciklo/core:nested_map",
        "//ciklo/core:optimizer",
        "//ciklo/core:plot",
        "//ciklo/core:program",
        "//ciklo/core:py_utils",
        "//ciklo/core:schedule",
        "//ciklo/core/state:__init__",
        "//ciklo/core/state:noise",
        "//ciklo/core/state:randomness",
        "//ciklo/core/state:scan",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/state:weight_init",
        "//ciklo/core:summary_utils",
        "//ciklo/core/tensors:__init__",
        "//ciklo/core/tensors:checks",
        "//ciklo/core/tensors:distributions",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo/core/tensors:spectral",
        "//ciklo/core/training:__init__",
        "//ciklo/core/training:averaging",
        "//ciklo/core/training:bad_steps",
        "//ciklo/core/training:gradients",
        "//ciklo/core/training:sparse",
        "//ciklo/core/training:update",
        "//ciklo/params:__init__",
        "//ciklo/params/image:__init__",
        "//ciklo/params/image:digits",
        "//ciklo/params/image:fashion_mnist",
        "//ciklo/params/image:mnist",
        "//ciklo/params/nas:__init__",
        "//ciklo/params/nas:digits",
        "//ciklo/params/nas:fashion_mnist",
    ],
)

py_binary(
    name = "trainer",
    srcs = ["//ciklo:trainer.py"],
    main = "//ciklo:trainer.py",
    deps = [
        ":library",
        "//ciklo:trainer",
    ],
)

py_binary(
    name = "ciklo_tool",
    srcs = ["//ciklo/tools:cli.py"],
    main = "//ciklo/tools:cli.py",
    deps = [
        ":library",
        "//ciklo/tools:cli",
    ],
)

py_library(
    name = "everything",
    deps = [
        ":library",
        "//ciklo/tools:cli",
        "//ciklo:trainer",
        "//tests:conftest",
        "//tests/support:chaos",
        "//tests/support:commands",
        "//tests/support:faults",
        "//tests/support:images",
        "//tests/support:preload",
        "//tests/support:runs",
        "//tests/support:stripes",
        "//tests/support:toys",
        "//tests/support:vectors",
    ],
)

exports_files(["pyproject.toml"])
