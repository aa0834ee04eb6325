# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_test")

package(
    default_visibility = ["//visibility:public"],
)

py_test(
    name = "adapters_test",
    size = "large",
    srcs = [
        "adapters_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/layers/adapters_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/layers:adapters",
        "//ciklo/core/state:variables",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:errors",
        "//ciklo/core:nested_map",
        "//ciklo/executors:driver",
        "//ciklo:model_registry",
        "//tests/support:chats",
        "//tests/support:llamas",
        "//tests/support:runs",
        "//:everything",
    ],
)

py_test(
    name = "attending_test",
    size = "large",
    srcs = [
        "attending_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/layers/attending_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/layers/recurrent:attending",
        "//ciklo/core:attention",
        "//:everything",
    ],
)

py_test(
    name = "augmentation_test",
    size = "large",
    srcs = [
        "augmentation_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/layers/augmentation_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/layers/speech:speed",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:errors",
        "//ciklo/core:py_utils",
        "//ciklo/core:spectrum_augmenter",
        "//tests/support:vectors",
        "//:everything",
    ],
)

py_test(
    name = "blocks_test",
    size = "large",
    srcs = [
        "blocks_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/layers/blocks_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:target",
        "//ciklo/core/layers/attention:blocks",
        "//ciklo/core/layers/attention:masks",
        "//ciklo/core/layers/attention:multi_headed",
        "//ciklo/core/layers/attention:rotary",
        "//ciklo/core/state:step_context",
        "//ciklo/core/tensors:islands",
        "//ciklo/executors/base:graph_ops",
        "//ciklo/executors/engine:options",
        "//ciklo/executors/tracing:flops",
        "//ciklo/executors:driver",
        "//tests/support:runs",
        "//tests/support:small",
        "//:everything",
    ],
)

py_test(
    name = "chunks_test",
    size = "large",
    srcs = [
        "chunks_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/layers/chunks_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core/state:step_context",
        "//ciklo/executors/base:graph_ops",
        "//ciklo/executors:driver",
        "//tests/support:runs",
        "//tests/support:small",
        "//:everything",
    ],
)

py_test(
    name = "conformance_test",
    size = "large",
    srcs = [
        "conformance_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/layers/conformance_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/decoding:search",
        "//ciklo/core/layers/recurrent:attending",
        "//ciklo/core/layers/speech:speed",
        "//ciklo/core/layers/speech:subsampling",
        "//ciklo/core/layers:__init__",
        "//ciklo/core/training:task_scheduler",
        "//ciklo/core:attention",
        "//ciklo/core:base_input_generator",
        "//ciklo/core:base_layer",
        "//ciklo/core:base_model",
        "//ciklo/core:batch_major_attention",
        "//ciklo/core:bn_layers",
        "//ciklo/core:builder_layers",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:conformer_layer",
        "//ciklo/core:conv_layers_with_time_padding",
        "//ciklo/core:datasource",
        "//ciklo/core:layers_with_attention",
        "//ciklo/core:learner",
        "//ciklo/core:nested_map",
        "//ciklo/core:optimizer",
        "//ciklo/core:py_utils",
        "//ciklo/core:quant_utils",
        "//ciklo/core:rnn_cell",
        "//ciklo/core:rnn_layers",
        "//ciklo/core:schedule",
        "//ciklo/core:spectrum_augmenter",
        "//ciklo/core:tokenizers",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/tasks/asr:encoder",
        "//ciklo/tasks/asr:frontend",
        "//ciklo/tasks/asr:listener",
        "//ciklo/tasks/asr:predictor",
        "//ciklo/tasks/asr:whisper_layers",
        "//ciklo/tasks/image:convnet",
        "//ciklo/tasks/image:mixing",
        "//ciklo/tasks/image:resnet",
        "//ciklo/tasks/lm:bert",
        "//ciklo/tasks/lm:lstm",
        "//ciklo/tasks/lm:transformer",
        "//ciklo/tasks/lm:transformer_xl",
        "//ciklo/tasks/mesh:features",
        "//ciklo/tasks/mesh:graph",
        "//ciklo/tasks/mesh:topology",
        "//ciklo/tasks/mt:transformer",
        "//ciklo/tasks/nas:network",
        "//ciklo/tasks/nas:operations",
        "//ciklo/tasks/ocr:encoder",
        "//ciklo/tasks/retrieval:text_encoder",
        "//tests/support:classes",
        "//tests/support:runs",
        "//tests/support:vectors",
        "//:everything",
    ],
)

py_test(
    name = "conformer_test",
    size = "large",
    srcs = [
        "conformer_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/layers/conformer_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core:batch_major_attention",
        "//ciklo/core:bn_layers",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:conformer_layer",
        "//ciklo/core:errors",
        "//ciklo/core:nested_map",
        "//tests/support:runs",
        "//tests/support:steps",
        "//tests/support:vectors",
        "//:everything",
    ],
)

py_test(
    name = "experts_test",
    size = "large",
    srcs = [
        "experts_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/layers/experts_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core/state:step_context",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:errors",
        "//:everything",
    ],
)

py_test(
    name = "fast_paths_test",
    size = "large",
    srcs = [
        "fast_paths_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/layers/fast_paths_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core/layers:activations",
        "//ciklo/core/tensors:fused",
        "//ciklo/core/tensors:spectral",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:py_utils",
        "//ciklo/core:rnn_cell",
        "//ciklo/core:rnn_layers",
        "//:everything",
    ],
)

py_test(
    name = "quantisation_test",
    size = "large",
    srcs = [
        "quantisation_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/layers/quantisation_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/config:carried",
        "//ciklo/core/layers:__init__",
        "//ciklo/core:batch_major_attention",
        "//ciklo/core:builder_layers",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:conv_layers_with_time_padding",
        "//ciklo/core:errors",
        "//ciklo/core:py_utils",
        "//ciklo/core:quant_utils",
        "//ciklo/core:rnn_cell",
        "//ciklo/core:rnn_layers",
        "//ciklo:model_registry",
        "//tests/support:classes",
        "//tests/support:runs",
        "//tests/support:steps",
        "//:everything",
    ],
)

py_test(
    name = "sequence_test",
    size = "large",
    srcs = [
        "sequence_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/layers/sequence_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core:batch_major_attention",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:errors",
        "//ciklo/core:py_utils",
        "//ciklo/core:rnn_cell",
        "//ciklo/core:rnn_layers",
        "//tests/support:vectors",
        "//:everything",
    ],
)

py_test(
    name = "stacks_test",
    size = "large",
    srcs = [
        "stacks_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/layers/stacks_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core/state:passes",
        "//ciklo/core:base_layer",
        "//ciklo/core:builder_layers",
        "//ciklo/core:errors",
        "//ciklo/core:optimizer",
        "//ciklo/core:py_utils",
        "//ciklo/core:summary_utils",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/executors/storage:forms",
        "//ciklo/executors/storage:warm_start",
        "//tests/support:meshes",
        "//tests/support:runs",
        "//tests/support:steps",
        "//:everything",
    ],
)

py_test(
    name = "vectors_test",
    size = "large",
    srcs = [
        "vectors_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/layers/vectors_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:cluster_factory",
        "//tests/support:vectors",
        "//:everything",
    ],
)
