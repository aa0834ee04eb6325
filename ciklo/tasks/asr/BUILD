# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/params:__subpackages__",
        "//ciklo/tasks:__subpackages__",
        "//ciklo/tools:__subpackages__",
        "//ciklo:__pkg__",
        "//tests:__subpackages__",
    ],
)

py_library(
    name = "__init__",
    srcs = ["__init__.py"],
    deps = [
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "ctc",
    srcs = ["ctc.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:softmax",
        "//ciklo/core/task:base_model",
        "//ciklo/core/tensors:ctc",
        "//ciklo/core/tensors:padding",
        "//ciklo/tasks/asr:__init__",
        "//ciklo/tasks/asr:listener",
        "//ciklo/tasks/asr:recognizer",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "encoder",
    srcs = ["encoder.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/speech:conformer",
        "//ciklo/core/layers/speech:subsampling",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:normalization",
        "//ciklo/core/layers:stacks",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/tensors:padding",
        "//ciklo/tasks/asr:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "figures",
    srcs = ["figures.py"],
    deps = [
        "//ciklo/core/scoring:basic",
        "//ciklo/core/summaries:clips",
        "//ciklo/core/summaries:plot",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo/tasks/asr:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "frontend",
    srcs = ["frontend.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:randomness",
        "//ciklo/core/tensors:mel",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo/tasks/asr:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "inputs",
    srcs = ["inputs.py"],
    deps = [
        "//ciklo/core/audio:recordings",
        "//ciklo/core/audio:sound",
        "//ciklo/core/audio:splits",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/data:fingerprint",
        "//ciklo/core/inputs:bucketed_input",
        "//ciklo/core/text:corpus",
        "//ciklo/core/text:tokenizer",
        "//ciklo/core/text:word_lists",
        "//ciklo/tasks/asr:__init__",
        "//ciklo/tasks/asr:tones",
        "//ciklo/tasks/asr:transcripts",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "las",
    srcs = ["las.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/decoding:interface",
        "//ciklo/core/decoding:search",
        "//ciklo/core/layers/attention:additive",
        "//ciklo/core/layers/recurrent:attending",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:embedding",
        "//ciklo/core/layers:softmax",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/task:base_model",
        "//ciklo/core/tensors:ctc",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo/tasks/asr:__init__",
        "//ciklo/tasks/asr:listener",
        "//ciklo/tasks/asr:recognizer",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "listener",
    srcs = ["listener.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/speech:augmentation",
        "//ciklo/core/layers/speech:speed",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo/tasks/asr:__init__",
        "//ciklo/tasks/asr:encoder",
        "//ciklo/tasks/asr:frontend",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "pieces",
    srcs = ["pieces.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/state:scan",
        "//ciklo/core/tensors:shapes",
        "//ciklo/tasks/asr:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "predictor",
    srcs = ["predictor.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/recurrent:cells",
        "//ciklo/core/layers/recurrent:rnns",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:embedding",
        "//ciklo/core/layers:linear",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:shapes",
        "//ciklo/tasks/asr:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "recognizer",
    srcs = ["recognizer.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/summaries:plot",
        "//ciklo/core/task:base_model",
        "//ciklo/core/tensors:border",
        "//ciklo/core/tensors:resampling",
        "//ciklo/core/tensors:shapes",
        "//ciklo/core/text:error_rates",
        "//ciklo/core/text:notices",
        "//ciklo/tasks/asr:__init__",
        "//ciklo/tasks/asr:figures",
        "//ciklo/tasks/asr:pieces",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "tones",
    srcs = ["tones.py"],
    deps = [
        "//ciklo/core/audio:recordings",
        "//ciklo/core/data:fingerprint",
        "//ciklo/tasks/asr:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "transcripts",
    srcs = ["transcripts.py"],
    deps = [
        "//ciklo/core/audio:recordings",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:progress",
        "//ciklo/core/data:fingerprint",
        "//ciklo/core/inputs:building",
        "//ciklo/core/text:corpus",
        "//ciklo/core/text:notices",
        "//ciklo/core/text:served",
        "//ciklo/core/text:tokenizer",
        "//ciklo/tasks/asr:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "transducer",
    srcs = ["transducer.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:validation",
        "//ciklo/core/decoding:transducer",
        "//ciklo/core/layers:linear",
        "//ciklo/core/layers:softmax",
        "//ciklo/core/task:base_model",
        "//ciklo/core/tensors:ctc",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:rnnt",
        "//ciklo/core/tensors:shapes",
        "//ciklo/tasks/asr:__init__",
        "//ciklo/tasks/asr:listener",
        "//ciklo/tasks/asr:predictor",
        "//ciklo/tasks/asr:recognizer",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "whisper",
    srcs = ["whisper.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:validation",
        "//ciklo/core/decoding:interface",
        "//ciklo/core/decoding:search",
        "//ciklo/core/task:base_model",
        "//ciklo/core/tensors:shapes",
        "//ciklo/core/text:hub_files",
        "//ciklo/core/text:hub_weights",
        "//ciklo/tasks/asr:__init__",
        "//ciklo/tasks/asr:recognizer",
        "//ciklo/tasks/asr:whisper_features",
        "//ciklo/tasks/asr:whisper_layers",
        "//ciklo/tasks/asr:whisper_text",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "whisper_features",
    srcs = ["whisper_features.py"],
    deps = [
        "//ciklo/core/tensors:mel",
        "//ciklo/core/tensors:shapes",
        "//ciklo/tasks/asr:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "whisper_layers",
    srcs = ["whisper_layers.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/decoding:caches",
        "//ciklo/core/decoding:interface",
        "//ciklo/core/layers/attention:transformer",
        "//ciklo/core/layers:conv",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:embedding",
        "//ciklo/core/layers:linear",
        "//ciklo/core/layers:softmax",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:variables",
        "//ciklo/core/tensors:shapes",
        "//ciklo/core/text:hub_weights",
        "//ciklo/tasks/asr:__init__",
        "//ciklo/tasks/asr:whisper_features",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "whisper_text",
    srcs = ["whisper_text.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/text:hub",
        "//ciklo/core/text:hub_settings",
        "//ciklo/core/text:string_ops",
        "//ciklo/tasks/asr:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)
