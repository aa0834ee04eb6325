# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = ["//visibility:public"],
)

py_library(
    name = "bare_loop",
    srcs = ["bare_loop.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/executors/programs:training",
        "//ciklo/executors:process",
        "//ciklo:trainer",
    ],
)

py_library(
    name = "baselines",
    srcs = ["baselines.py"],
    deps = [
        "//ciklo/core/text:scores",
        "//ciklo/core:cluster_factory",
        "//ciklo/executors:process",
        "//ciklo/tasks/mesh:losses",
        "//ciklo/tasks/mesh:surfaces",
        "//ciklo/tasks/mesh:topology",
        "//ciklo/tasks/retrieval:ranking",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "bert",
    srcs = ["bert.py"],
    deps = [
        "//benchmarks:baselines",
        "//benchmarks:timing",
        "//ciklo/tasks/summarization:bert_score",
    ],
)

py_library(
    name = "bert_peer",
    srcs = ["bert_peer.py"],
)

py_library(
    name = "breakdown",
    srcs = ["breakdown.py"],
    deps = [
        "//benchmarks/peers:common",
        "//benchmarks/peers:install",
        "//benchmarks:speed_report",
        "//benchmarks:timing",
        "//ciklo/executors:driver",
        "//ciklo/executors:process",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "chaos",
    srcs = ["chaos.py"],
    deps = [
        "//ciklo/executors:process",
        "//tests/support:chaos",
        "//tests/support:commands",
        "//tests/support:runs",
    ],
)

py_library(
    name = "checkpoints",
    srcs = ["checkpoints.py"],
    deps = [
        "//benchmarks:timing",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/executors/storage:saver",
        "//ciklo/executors:driver",
        "//ciklo/executors:process",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "conformer",
    srcs = ["conformer.py"],
    deps = [
        "//benchmarks/peers:install",
        "//benchmarks:timing",
        "//benchmarks:turns",
    ],
)

py_library(
    name = "conformer_workload",
    srcs = ["conformer_workload.py"],
    deps = [
        "//benchmarks/peers:speech",
        "//benchmarks:workloads",
        "//ciklo/core:base_input_generator",
        "//ciklo/core:nested_map",
        "//ciklo/tasks/asr:encoder",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "decoding",
    srcs = ["decoding.py"],
    deps = [
        "//benchmarks/peers:install",
        "//benchmarks:timing",
        "//ciklo/core:nested_map",
        "//ciklo/executors/engine:options",
        "//ciklo/executors:driver",
        "//ciklo/executors:process",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "from_arrays",
    srcs = ["from_arrays.py"],
    deps = [
        "//benchmarks/peers:common",
        "//benchmarks:workloads",
        "//ciklo/core:base_input_generator",
        "//ciklo/core:nested_map",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "gpt2",
    srcs = ["gpt2.py"],
    deps = [
        "//benchmarks:quality",
        "//benchmarks:timing",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:nested_map",
        "//ciklo/executors:process",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "gpt2_peer",
    srcs = ["gpt2_peer.py"],
)

py_library(
    name = "handing_back",
    srcs = ["handing_back.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/state:variables",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo:model_registry",
        "//ciklo:predictor",
    ],
)

py_library(
    name = "handing_back_peer",
    srcs = ["handing_back_peer.py"],
)

py_library(
    name = "inputs",
    srcs = ["inputs.py"],
    deps = [
        "//ciklo/executors:__init__",
        "//ciklo/executors:driver",
        "//ciklo/executors:process",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "int8",
    srcs = ["int8.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/text:scores",
        "//ciklo/executors:process",
        "//ciklo:model_registry",
        "//ciklo:predictor",
    ],
)

py_library(
    name = "llama",
    srcs = ["llama.py"],
    deps = [
        "//benchmarks/peers:install",
        "//benchmarks:quality",
        "//benchmarks:timing",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:nested_map",
        "//ciklo/executors:driver",
        "//ciklo/executors:process",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "llama_peer",
    srcs = ["llama_peer.py"],
)

py_library(
    name = "llama_speed",
    srcs = ["llama_speed.py"],
    deps = [
        "//benchmarks/peers:install",
        "//benchmarks:timing",
        "//ciklo/executors/engine:options",
        "//ciklo/executors:driver",
        "//ciklo/executors:process",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "memory",
    srcs = ["memory.py"],
    deps = ["//benchmarks:timing"],
)

py_library(
    name = "own_tasks",
    srcs = ["own_tasks.py"],
    deps = [
        "//benchmarks/peers:install",
        "//benchmarks:timing",
    ],
)

py_library(
    name = "pjrt",
    srcs = ["pjrt.py"],
    deps = [
        "//benchmarks:speed_report",
        "//benchmarks:timing",
        "//benchmarks:turns",
        "//tests/support:commands",
    ],
)

py_library(
    name = "quality",
    srcs = ["quality.py"],
    deps = ["//benchmarks:timing"],
)

py_library(
    name = "release",
    srcs = ["release.py"],
    deps = [
        "//benchmarks/peers:install",
        "//benchmarks:speed_report",
        "//benchmarks:timing",
        "//benchmarks:turns",
    ],
)

py_library(
    name = "scaled",
    srcs = ["scaled.py"],
    deps = [
        "//benchmarks:workloads",
        "//ciklo/core:batch_major_attention",
        "//ciklo/core:program",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "search",
    srcs = ["search.py"],
    deps = [
        "//ciklo/core/summaries:plot",
        "//ciklo/core/task:program",
        "//ciklo/executors:driver",
        "//ciklo/executors:process",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "sharding",
    srcs = ["sharding.py"],
    deps = [
        "//benchmarks:timing",
        "//ciklo/executors:driver",
        "//ciklo/executors:process",
        "//ciklo:model_registry",
        "//tests/support:commands",
    ],
)

py_library(
    name = "speed",
    srcs = ["speed.py"],
    deps = [
        "//benchmarks/peers:install",
        "//benchmarks:speed_report",
        "//benchmarks:timing",
        "//ciklo/executors:process",
    ],
)

py_library(
    name = "speed_report",
    srcs = ["speed_report.py"],
    deps = ["//benchmarks:timing"],
)

py_library(
    name = "startup",
    srcs = ["startup.py"],
    deps = [
        "//benchmarks:timing",
        "//ciklo/executors:driver",
        "//ciklo/executors:process",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "streaming",
    srcs = ["streaming.py"],
    deps = ["//benchmarks:timing"],
)

py_library(
    name = "timing",
    srcs = ["timing.py"],
)

py_library(
    name = "tokenizing",
    srcs = ["tokenizing.py"],
    deps = [
        "//benchmarks:streaming",
        "//ciklo/core/text:hub",
        "//ciklo/core/text:hub_files",
        "//ciklo/executors:process",
        "//ciklo/tasks/lm:inputs",
    ],
)

py_library(
    name = "transcribing",
    srcs = ["transcribing.py"],
)

py_library(
    name = "turns",
    srcs = ["turns.py"],
    deps = ["//benchmarks:timing"],
)

py_library(
    name = "whisper",
    srcs = ["whisper.py"],
    deps = [
        "//benchmarks/peers:install",
        "//benchmarks:timing",
        "//ciklo/executors:driver",
        "//ciklo/executors:process",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "whisper_peer",
    srcs = ["whisper_peer.py"],
)

py_library(
    name = "workers",
    srcs = ["workers.py"],
    deps = [
        "//benchmarks:timing",
        "//tests/support:commands",
    ],
)

py_library(
    name = "workloads",
    srcs = ["workloads.py"],
    deps = [
        "//ciklo/core/layers:__init__",
        "//ciklo/core:base_input_generator",
        "//ciklo/core:base_model",
        "//ciklo/core:base_model_params",
        "//ciklo/core:batch_major_attention",
        "//ciklo/core:optimizer",
        "//ciklo/core:py_utils",
        "//ciklo/core:rnn_cell",
        "//ciklo/core:rnn_layers",
        "//ciklo/core:schedule",
        "//ciklo:compat",
        "//ciklo:model_registry",
    ],
)

py_library(
    name = "xlnet",
    srcs = ["xlnet.py"],
    deps = [
        "//benchmarks:quality",
        "//ciklo/core/text:lines",
        "//ciklo/core/text:patterns",
        "//ciklo/executors:process",
    ],
)
