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
    name = "activations",
    srcs = ["activations.py"],
    deps = [
        "//ciklo/core/layers:activations",
        "//ciklo/core/ported/layers:plain",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "attention",
    srcs = ["attention.py"],
    deps = [
        "//ciklo/core/layers/attention:additive",
        "//ciklo/core/layers/attention:time_major",
        "//ciklo/core/ported/attention:dot_product",
        "//ciklo/core/ported/attention:heads",
        "//ciklo/core/ported/attention:location",
        "//ciklo/core/ported/attention:merging",
        "//ciklo/core/ported/attention:monotonic",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "base_decoder",
    srcs = ["base_decoder.py"],
    deps = [
        "//ciklo/core/ported/decoding:base_decoder",
        "//ciklo/core/ported/decoding:steering",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "base_input_generator",
    srcs = ["base_input_generator.py"],
    deps = [
        "//ciklo/core/inputs:base_input_generator",
        "//ciklo/core/inputs:file_sources",
        "//ciklo/core/ported/inputs:generators",
        "//ciklo/core/ported/inputs:tiny",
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
        "//ciklo/core/task:multitask",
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
        "//ciklo/core/layers/attention:local",
        "//ciklo/core/layers/attention:masks",
        "//ciklo/core/layers/attention:multi_headed",
        "//ciklo/core/layers/attention:projections",
        "//ciklo/core/layers/attention:sublayers",
        "//ciklo/core/layers/attention:transformer",
        "//ciklo/core/ported/transformer:feed_forward",
        "//ciklo/core/ported/transformer:funnel",
        "//ciklo/core/ported/transformer:plumbing",
        "//ciklo/core/ported/transformer:relative",
        "//ciklo/core/ported/transformer:sources",
        "//ciklo/core/ported/transformer:stacked",
        "//ciklo/core/ported/transformer:windows",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "batch_utils",
    srcs = ["batch_utils.py"],
    deps = [
        "//ciklo/core/ported/inputs:batch_sizes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "beam_search_helper",
    srcs = ["beam_search_helper.py"],
    deps = [
        "//ciklo/core/ported/decoding:beam_search_helper",
        "//ciklo/core/ported/decoding:callbacks",
        "//ciklo/core/ported/decoding:outputs",
        "//ciklo/core/ported/decoding:single",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "bn_layers",
    srcs = ["bn_layers.py"],
    deps = [
        "//ciklo/core/layers:group_norm",
        "//ciklo/core/layers:normalization",
        "//ciklo/core/ported/layers:norms",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "builder",
    srcs = ["builder.py"],
    deps = [
        "//ciklo/core/ported/builders:base",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "builder_layers",
    srcs = ["builder_layers.py"],
    deps = [
        "//ciklo/core/layers:stacks",
        "//ciklo/core/ported/builders:containers",
        "//ciklo/core/ported/builders:copies",
        "//ciklo/core/ported/builders:graph",
        "//ciklo/core/ported/builders:simple",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "cluster",
    srcs = ["cluster.py"],
    deps = [
        "//ciklo/core/ported/utils:clusters",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "cluster_factory",
    srcs = ["cluster_factory.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/ported/utils:clusters",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "conformer_layer",
    srcs = ["conformer_layer.py"],
    deps = [
        "//ciklo/core/layers/speech:conformer",
        "//ciklo/core/layers/speech:lconv",
        "//ciklo/core/ported/sharded:conformers",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "conv_layers_with_time_padding",
    srcs = ["conv_layers_with_time_padding.py"],
    deps = [
        "//ciklo/core/layers:depthwise",
        "//ciklo/core/layers:padded_conv",
        "//ciklo/core/ported/builders:convolutions",
        "//ciklo/core/ported/layers:plain",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "datasource",
    srcs = ["datasource.py"],
    deps = [
        "//ciklo/core/inputs:datasource",
        "//ciklo/core/inputs:file_sources",
        "//ciklo/core/ported/inputs:sources",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "distillation_task",
    srcs = ["distillation_task.py"],
    deps = [
        "//ciklo/core/task:distillation",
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
        "//ciklo/core/ported/inputs:generic_v2",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "gpipe",
    srcs = ["gpipe.py"],
    deps = [
        "//ciklo/core/ported/sharded:cells",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "gradient_combiner",
    srcs = ["gradient_combiner.py"],
    deps = [
        "//ciklo/core/ported:training",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "gshard_builder",
    srcs = ["gshard_builder.py"],
    deps = [
        "//ciklo/core/ported/sharded:models",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "gshard_utils",
    srcs = ["gshard_utils.py"],
    deps = [
        "//ciklo/core/ported/sharded:meshes",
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
    name = "hyperparams_pb2",
    srcs = ["hyperparams_pb2.py"],
    deps = [
        "//ciklo/core/config:hyperparams_pb2",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "input_generator_helper",
    srcs = ["input_generator_helper.py"],
    deps = [
        "//ciklo/core/inputs:splitting",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "insertion",
    srcs = ["insertion.py"],
    deps = [
        "//ciklo/core/ported/builders:canvas",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "layers_with_attention",
    srcs = ["layers_with_attention.py"],
    deps = [
        "//ciklo/core/layers/attention:droppath",
        "//ciklo/core/layers/attention:sublayers",
        "//ciklo/core/ported/transformer:adapted",
        "//ciklo/core/ported/transformer:blocks",
        "//ciklo/core/ported/transformer:conditional",
        "//ciklo/core/ported/transformer:evolved",
        "//ciklo/core/ported/transformer:feed_forward",
        "//ciklo/core/ported/transformer:summarising",
        "//ciklo/core/ported/transformer:time_major",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "layers_with_gpipe",
    srcs = ["layers_with_gpipe.py"],
    deps = [
        "//ciklo/core/ported/sharded:blocks",
        "//ciklo/core/ported/sharded:cells",
        "//ciklo/core/ported/sharded:ends",
        "//ciklo/core/ported/sharded:transformers",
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
    name = "model_helper",
    srcs = ["model_helper.py"],
    deps = [
        "//ciklo/core/ported/recurrent:choosing",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "multitask_model",
    srcs = ["multitask_model.py"],
    deps = [
        "//ciklo/core/task:multitask",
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
    name = "ops",
    srcs = ["ops.py"],
    deps = [
        "//ciklo/core/ported/decoding:hyps",
        "//ciklo/core/ported/inputs:mass",
        "//ciklo/core/ported/inputs:ops",
        "//ciklo/core/ported/inputs:packing",
        "//ciklo/core/ported/utils:asserts",
        "//ciklo/core/tensors:checks",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "optimizer",
    srcs = ["optimizer.py"],
    deps = [
        "//ciklo/core/ported:training",
        "//ciklo/core/training:muon",
        "//ciklo/core/training:optimizer",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "plot",
    srcs = ["plot.py"],
    deps = [
        "//ciklo/core/ported/summaries:sequences",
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
    name = "pruning_utils",
    srcs = ["pruning_utils.py"],
    deps = [
        "//ciklo/core/layers:pruned",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "py_utils",
    srcs = ["py_utils.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/recurrent:first_states",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/utils:arithmetic",
        "//ciklo/core/ported/utils:asserts",
        "//ciklo/core/ported/utils:collecting",
        "//ciklo/core/ported/utils:control_flow",
        "//ciklo/core/ported/utils:debugging",
        "//ciklo/core/ported/utils:functions",
        "//ciklo/core/ported/utils:gradients",
        "//ciklo/core/ported/utils:host",
        "//ciklo/core/ported/utils:losses",
        "//ciklo/core/ported/utils:modes",
        "//ciklo/core/ported/utils:nests",
        "//ciklo/core/ported/utils:random_ops",
        "//ciklo/core/ported/utils:seeds",
        "//ciklo/core/ported/utils:sequences",
        "//ciklo/core/ported/utils:shaping",
        "//ciklo/core/ported/utils:thread_state",
        "//ciklo/core/ported/utils:weights",
        "//ciklo/core/state:naming",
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
    name = "quant_utils",
    srcs = ["quant_utils.py"],
    deps = [
        "//ciklo/core/layers:fake_quant",
        "//ciklo/core/layers:integer",
        "//ciklo/core/layers:qdomain",
        "//ciklo/core/layers:quantizable",
        "//ciklo/core/ported/layers:scheduled",
        "//ciklo/core/ported/recurrent:clipping",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "recurrent",
    srcs = ["recurrent.py"],
    deps = [
        "//ciklo/core/ported/recurrent:loop",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "retry",
    srcs = ["retry.py"],
    deps = [
        "//ciklo/core/ported/utils:host",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "rnn_cell",
    srcs = ["rnn_cell.py"],
    deps = [
        "//ciklo/core/layers/recurrent:cells",
        "//ciklo/core/layers/recurrent:stepping",
        "//ciklo/core/ported/recurrent:augmented",
        "//ciklo/core/ported/recurrent:clipping",
        "//ciklo/core/ported/recurrent:grouped",
        "//ciklo/core/ported/recurrent:lstms",
        "//ciklo/core/ported/recurrent:pooling",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "rnn_layers",
    srcs = ["rnn_layers.py"],
    deps = [
        "//ciklo/core/layers/recurrent:rnns",
        "//ciklo/core/ported/recurrent:attending",
        "//ciklo/core/ported/recurrent:multi_source",
        "//ciklo/core/ported/recurrent:sequences",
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
    name = "scorers",
    srcs = ["scorers.py"],
    deps = [
        "//ciklo/core/ported/decoding:scorers",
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
    name = "steps",
    srcs = ["steps.py"],
    deps = [
        "//ciklo/core/ported/recurrent:embedding_steps",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "summary_utils",
    srcs = ["summary_utils.py"],
    deps = [
        "//ciklo/core/ported/summaries:forms",
        "//ciklo/core/ported/summaries:sequences",
        "//ciklo/core/ported/summaries:training",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "symbolic",
    srcs = ["symbolic.py"],
    deps = [
        "//ciklo/core/ported/builders:symbols",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "target_sequence_sampler",
    srcs = ["target_sequence_sampler.py"],
    deps = [
        "//ciklo/core/ported/decoding:single",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "task_scheduler",
    srcs = ["task_scheduler.py"],
    deps = [
        "//ciklo/core/training:task_scheduler",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "test_helper",
    srcs = ["test_helper.py"],
    deps = [
        "//ciklo/core/testing:paths",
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
        "//ciklo/core/ported/inputs:tokenizers",
        "//ciklo/core/text:ascii",
        "//ciklo/core/text:spans",
        "//ciklo/core/text:subwords",
        "//ciklo/core/text:tokenizer",
        "//ciklo/core/text:word_lists",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "tpu_summary",
    srcs = ["tpu_summary.py"],
    deps = [
        "//ciklo/core/ported/summaries:tpu_summary",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "tshape",
    srcs = ["tshape.py"],
    deps = [
        "//ciklo/core/ported/builders:meta",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "wpm_encoder",
    srcs = ["wpm_encoder.py"],
    deps = [
        "//ciklo/core/ported/inputs:wpm_encoder",
        "//ciklo:__init__",
    ],
)
