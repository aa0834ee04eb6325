# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = ["//visibility:public"],
)

py_library(
    name = "attention",
    srcs = ["attention.py"],
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core:attention",
        "//ciklo/core:py_utils",
        "//ciklo:compat",
        "//tests/support:twins",
    ],
)

py_library(
    name = "base",
    srcs = ["base.py"],
    deps = [
        "//ciklo/core/layers:__init__",
        "//tests/support:twins",
    ],
)

py_library(
    name = "builders",
    srcs = ["builders.py"],
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core:builder",
        "//ciklo/core:builder_layers",
        "//ciklo/core:conformer_layer",
        "//ciklo/core:conv_layers_with_time_padding",
        "//ciklo/core:gpipe",
        "//ciklo/core:gshard_utils",
        "//ciklo/core:insertion",
        "//ciklo/core:layers_with_gpipe",
        "//ciklo/core:py_utils",
        "//ciklo/core:spectrum_augmenter",
        "//ciklo/core:tshape",
        "//ciklo:compat",
        "//tests/support:twins",
    ],
)

py_library(
    name = "decoding",
    srcs = ["decoding.py"],
    deps = [
        "//ciklo/core:base_decoder",
        "//ciklo/core:beam_search_helper",
        "//ciklo/core:py_utils",
        "//ciklo/core:scorers",
        "//ciklo/core:summary_utils",
        "//ciklo/core:tpu_summary",
        "//ciklo:compat",
        "//tests/support:twins",
    ],
)

py_library(
    name = "distillation",
    srcs = ["distillation.py"],
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core:base_model",
        "//ciklo/core:distillation_task",
        "//ciklo/core:py_utils",
        "//ciklo/core:schedule",
        "//ciklo:compat",
        "//tests/support:twins",
    ],
)

py_library(
    name = "inputs",
    srcs = ["inputs.py"],
    deps = [
        "//ciklo/core:base_input_generator",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:datasource",
        "//ciklo/core:generic_input",
        "//ciklo/core:input_generator_helper",
        "//ciklo/core:ops",
        "//ciklo/core:py_utils",
        "//ciklo/core:tokenizers",
        "//ciklo/core:wpm_encoder",
        "//ciklo:compat",
        "//tests/support:twins",
    ],
)

py_library(
    name = "layers",
    srcs = ["layers.py"],
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core:activations",
        "//ciklo/core:bn_layers",
        "//ciklo/core:py_utils",
        "//ciklo/core:quant_utils",
        "//ciklo:compat",
        "//tests/support:twins",
    ],
)

py_library(
    name = "quantisation",
    srcs = ["quantisation.py"],
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core:pruning_utils",
        "//ciklo/core:py_utils",
        "//ciklo/core:quant_utils",
        "//ciklo/core:rnn_cell",
        "//ciklo:compat",
        "//tests/support:twins",
    ],
)

py_library(
    name = "rnn",
    srcs = ["rnn.py"],
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core:attention",
        "//ciklo/core:model_helper",
        "//ciklo/core:py_utils",
        "//ciklo/core:recurrent",
        "//ciklo/core:rnn_cell",
        "//ciklo/core:rnn_layers",
        "//ciklo/core:steps",
        "//ciklo:compat",
        "//tests/support:twins",
    ],
)

py_library(
    name = "transformer",
    srcs = ["transformer.py"],
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core:attention",
        "//ciklo/core:batch_major_attention",
        "//ciklo/core:layers_with_attention",
        "//ciklo/core:py_utils",
        "//ciklo:compat",
        "//tests/support:twins",
    ],
)

py_library(
    name = "utils",
    srcs = ["utils.py"],
    deps = [
        "//ciklo/core:base_layer",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:hyperparams",
        "//ciklo/core:metrics",
        "//ciklo/core:py_utils",
        "//ciklo:compat",
        "//tests/support:twins",
    ],
)
