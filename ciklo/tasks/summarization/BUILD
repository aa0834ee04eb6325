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
    name = "bert_score",
    srcs = ["bert_score.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/scoring:basic",
        "//ciklo/core/text:spans",
        "//ciklo/tasks/lm:bert",
        "//ciklo/tasks/summarization:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "copying",
    srcs = ["copying.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/layers:linear",
        "//ciklo/core/layers:softmax",
        "//ciklo/core/tensors:border",
        "//ciklo/core/tensors:shapes",
        "//ciklo/tasks/summarization:__init__",
        "//ciklo/tasks/summarization:mixture",
        "//ciklo/tasks/summarization:summarizer",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "draft_edit",
    srcs = ["draft_edit.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/recurrent:rnns",
        "//ciklo/core/layers:linear",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/task:base_model",
        "//ciklo/tasks/summarization:__init__",
        "//ciklo/tasks/summarization:drafting",
        "//ciklo/tasks/summarization:edits",
        "//ciklo/tasks/summarization:mixture",
        "//ciklo/tasks/summarization:summarizer",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "draft_refine",
    srcs = ["draft_refine.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/decoding:interface",
        "//ciklo/core/state:randomness",
        "//ciklo/core/task:base_model",
        "//ciklo/core/tensors:shapes",
        "//ciklo/tasks/summarization:__init__",
        "//ciklo/tasks/summarization:drafting",
        "//ciklo/tasks/summarization:mixture",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "drafting",
    srcs = ["drafting.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:validation",
        "//ciklo/core/decoding:interface",
        "//ciklo/core/layers/attention:masks",
        "//ciklo/core/layers/attention:transformer",
        "//ciklo/core/layers:linear",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:shapes",
        "//ciklo/tasks/lm:bert",
        "//ciklo/tasks/summarization:__init__",
        "//ciklo/tasks/summarization:copying",
        "//ciklo/tasks/summarization:mixture",
        "//ciklo/tasks/summarization:summarizer",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "edits",
    srcs = ["edits.py"],
    deps = [
        "//ciklo/tasks/summarization:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "inputs",
    srcs = ["inputs.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/inputs:bucketed_input",
        "//ciklo/core/inputs:text_input",
        "//ciklo/core/tensors:border",
        "//ciklo/core/text:corpus",
        "//ciklo/core/text:records",
        "//ciklo/core/text:spans",
        "//ciklo/tasks/summarization:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "mixture",
    srcs = ["mixture.py"],
    deps = [
        "//ciklo/core/decoding:interface",
        "//ciklo/core/tensors:shapes",
        "//ciklo/tasks/summarization:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "pointer_generator",
    srcs = ["pointer_generator.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/decoding:interface",
        "//ciklo/core/layers/attention:additive",
        "//ciklo/core/layers/recurrent:attending",
        "//ciklo/core/layers/recurrent:rnns",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:embedding",
        "//ciklo/core/layers:linear",
        "//ciklo/core/layers:normalization",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/task:base_model",
        "//ciklo/tasks/summarization:__init__",
        "//ciklo/tasks/summarization:copying",
        "//ciklo/tasks/summarization:mixture",
        "//ciklo/tasks/summarization:summarizer",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "summarizer",
    srcs = ["summarizer.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/decoding:interface",
        "//ciklo/core/decoding:risk",
        "//ciklo/core/decoding:search",
        "//ciklo/core/inputs:text_input",
        "//ciklo/core/summaries:plot",
        "//ciklo/core/task:base_model",
        "//ciklo/core/tensors:shapes",
        "//ciklo/core/text:notices",
        "//ciklo/core/text:scores",
        "//ciklo/tasks/summarization:__init__",
        "//ciklo/tasks/summarization:bert_score",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "transformer",
    srcs = ["transformer.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/decoding:interface",
        "//ciklo/core/task:base_model",
        "//ciklo/core/tensors:padding",
        "//ciklo/tasks/mt:transformer",
        "//ciklo/tasks/summarization:__init__",
        "//ciklo/tasks/summarization:summarizer",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)
