# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = ["//visibility:public"],
)

py_library(
    name = "__init__",
    srcs = ["__init__.py"],
    deps = [
        "//ciklo/core/base:moved",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "attention",
    srcs = ["attention.py"],
    deps = [
        "//ciklo/core/layers/attention:additive",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "base_input_generator",
    srcs = ["base_input_generator.py"],
    deps = [
        "//ciklo/core/inputs:base_input_generator",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "base_layer",
    srcs = ["base_layer.py"],
    deps = [
        "//ciklo/core/model:base_layer",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "base_model",
    srcs = ["base_model.py"],
    deps = [
        "//ciklo/core/task:base_model",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "base_model_params",
    srcs = ["base_model_params.py"],
    deps = [
        "//ciklo/core/task:base_model_params",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "batch_major_attention",
    srcs = ["batch_major_attention.py"],
    deps = [
        "//ciklo/core/layers/attention:masks",
        "//ciklo/core/layers/attention:multi_headed",
        "//ciklo/core/layers/attention:sublayers",
        "//ciklo/core/layers/attention:transformer",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "bn_layers",
    srcs = ["bn_layers.py"],
    deps = [
        "//ciklo/core/layers:group_norm",
        "//ciklo/core/layers:normalization",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "builder_layers",
    srcs = ["builder_layers.py"],
    deps = [
        "//ciklo/core/layers:stacks",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "cluster_factory",
    srcs = ["cluster_factory.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "conformer_layer",
    srcs = ["conformer_layer.py"],
    deps = [
        "//ciklo/core/layers/speech:conformer",
        "//ciklo/core/layers/speech:lconv",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "conv_layers_with_time_padding",
    srcs = ["conv_layers_with_time_padding.py"],
    deps = [
        "//ciklo/core/layers:depthwise",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "datasource",
    srcs = ["datasource.py"],
    deps = [
        "//ciklo/core/inputs:datasource",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "early_stop",
    srcs = ["early_stop.py"],
    deps = [
        "//ciklo/core/training:early_stop",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "errors",
    srcs = ["errors.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "experiment",
    srcs = ["experiment.py"],
    deps = [
        "//ciklo/core/task:experiment",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "files",
    srcs = ["files.py"],
    deps = [
        "//ciklo/core/base:files",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "generic_input",
    srcs = ["generic_input.py"],
    deps = [
        "//ciklo/core/inputs:generic_input",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "gshard_utils",
    srcs = ["gshard_utils.py"],
    deps = [
        "//ciklo/core/state:sharding",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "hooks",
    srcs = ["hooks.py"],
    deps = [
        "//ciklo/core/task:hooks",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "host_field",
    srcs = ["host_field.py"],
    deps = [
        "//ciklo/core/base:host_field",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "hyperparams",
    srcs = ["hyperparams.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "layers_with_attention",
    srcs = ["layers_with_attention.py"],
    deps = [
        "//ciklo/core/layers/attention:sublayers",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "learner",
    srcs = ["learner.py"],
    deps = [
        "//ciklo/core/training:learner",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "metrics",
    srcs = ["metrics.py"],
    deps = [
        "//ciklo/core/scoring:basic",
        "//ciklo/core/scoring:bleu",
        "//ciklo/core/scoring:classification",
        "//ciklo/core/scoring:correlation",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "model_analysis",
    srcs = ["model_analysis.py"],
    deps = [
        "//ciklo/core/model:model_analysis",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "nested_map",
    srcs = ["nested_map.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "optimizer",
    srcs = ["optimizer.py"],
    deps = [
        "//ciklo/core/training:muon",
        "//ciklo/core/training:optimizer",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "plot",
    srcs = ["plot.py"],
    deps = [
        "//ciklo/core/summaries:plot",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "program",
    srcs = ["program.py"],
    deps = [
        "//ciklo/core/task:program",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "py_utils",
    srcs = ["py_utils.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:noise",
        "//ciklo/core/state:randomness",
        "//ciklo/core/state:recompute",
        "//ciklo/core/state:scan",
        "//ciklo/core/state:sharding",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:checks",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:scopes",
        "//ciklo/core/tensors:shapes",
        "//ciklo/core/text:patterns",
        "//ciklo/core/training:optimizer",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "rnn_cell",
    srcs = ["rnn_cell.py"],
    deps = [
        "//ciklo/core/layers/recurrent:cells",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "rnn_layers",
    srcs = ["rnn_layers.py"],
    deps = [
        "//ciklo/core/layers/recurrent:rnns",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "schedule",
    srcs = ["schedule.py"],
    deps = [
        "//ciklo/core/training:schedule",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "spectrum_augmenter",
    srcs = ["spectrum_augmenter.py"],
    deps = [
        "//ciklo/core/layers/speech:augmentation",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "summary_utils",
    srcs = ["summary_utils.py"],
    deps = [
        "//ciklo/core/summaries:summary_utils",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "test_utils",
    srcs = ["test_utils.py"],
    deps = [
        "//ciklo/core/testing:test_utils",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "tokenizers",
    srcs = ["tokenizers.py"],
    deps = [
        "//ciklo/core/text:ascii",
        "//ciklo/core/text:spans",
        "//ciklo/core/text:subwords",
        "//ciklo/core/text:tokenizer",
        "//ciklo/core/text:word_lists",
        "//ciklo:__init__",
    ],
)
