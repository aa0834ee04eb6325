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
    name = "bert",
    srcs = ["bert.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:transformer",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:embedding",
        "//ciklo/core/layers:normalization",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/tensors:shapes",
        "//ciklo/core/text:hub_files",
        "//ciklo/core/text:hub_weights",
        "//ciklo/tasks/lm:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "body",
    srcs = ["body.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/model:base_layer",
        "//ciklo/tasks/lm:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "chat",
    srcs = ["chat.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/decoding:caches",
        "//ciklo/core/decoding:interface",
        "//ciklo/core/inputs:text_input",
        "//ciklo/core/summaries:plot",
        "//ciklo/core/task:base_model",
        "//ciklo/core/tensors:border",
        "//ciklo/core/text:notices",
        "//ciklo/core/text:scores",
        "//ciklo/tasks/lm:__init__",
        "//ciklo/tasks/lm:generation",
        "//ciklo/tasks/lm:llama",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "classifier",
    srcs = ["classifier.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/inputs:sequence_input",
        "//ciklo/core/inputs:text_input",
        "//ciklo/core/layers:softmax",
        "//ciklo/core/scoring:basic",
        "//ciklo/core/summaries:plot",
        "//ciklo/core/task:base_model",
        "//ciklo/core/tensors:border",
        "//ciklo/core/text:notices",
        "//ciklo/core/text:records",
        "//ciklo/tasks/lm:__init__",
        "//ciklo/tasks/lm:language_model",
        "//ciklo/tasks/lm:transformer_xl",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "conversations",
    srcs = ["conversations.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/inputs:text_input",
        "//ciklo/core/text:chat_rows",
        "//ciklo/core/text:chat_template",
        "//ciklo/core/text:corpus",
        "//ciklo/core/text:hub",
        "//ciklo/core/text:packing",
        "//ciklo/core/text:records",
        "//ciklo/core/text:served",
        "//ciklo/tasks/lm:__init__",
        "//ciklo/tasks/lm:inputs",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "from_hub",
    srcs = ["from_hub.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:validation",
        "//ciklo/tasks/lm:__init__",
        "//ciklo/tasks/lm:language_model",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "generation",
    srcs = ["generation.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/decoding:caches",
        "//ciklo/core/decoding:interface",
        "//ciklo/core/decoding:search",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/tensors:shapes",
        "//ciklo/tasks/lm:__init__",
        "//ciklo/tasks/lm:transformer",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "gpt2",
    srcs = ["gpt2.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:validation",
        "//ciklo/core/text:hub_files",
        "//ciklo/core/text:hub_weights",
        "//ciklo/tasks/lm:__init__",
        "//ciklo/tasks/lm:from_hub",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "inputs",
    srcs = ["inputs.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/inputs:building",
        "//ciklo/core/inputs:sequence_input",
        "//ciklo/core/inputs:text_input",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/text:corpus",
        "//ciklo/core/text:hub",
        "//ciklo/core/text:records",
        "//ciklo/tasks/lm:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "language_model",
    srcs = ["language_model.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/decoding:interface",
        "//ciklo/core/decoding:search",
        "//ciklo/core/inputs:text_input",
        "//ciklo/core/layers:softmax",
        "//ciklo/core/scoring:basic",
        "//ciklo/core/task:base_model",
        "//ciklo/core/tensors:border",
        "//ciklo/core/tensors:checks",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo/core/text:notices",
        "//ciklo/tasks/lm:__init__",
        "//ciklo/tasks/lm:generation",
        "//ciklo/tasks/lm:inputs",
        "//ciklo/tasks/lm:transformer",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "llama",
    srcs = ["llama.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:rotary",
        "//ciklo/core/task:base_model",
        "//ciklo/core/text:hub_files",
        "//ciklo/core/text:hub_weights",
        "//ciklo/tasks/lm:__init__",
        "//ciklo/tasks/lm:from_hub",
        "//ciklo/tasks/lm:llama_config",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "llama_config",
    srcs = ["llama_config.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:rotary",
        "//ciklo/core/text:hub_files",
        "//ciklo/tasks/lm:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "lstm",
    srcs = ["lstm.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/recurrent:cells",
        "//ciklo/core/layers/recurrent:rnns",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:memory",
        "//ciklo/core/layers:normalization",
        "//ciklo/tasks/lm:__init__",
        "//ciklo/tasks/lm:body",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "preference",
    srcs = ["preference.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/task:base_model",
        "//ciklo/core/tensors:shapes",
        "//ciklo/tasks/lm:__init__",
        "//ciklo/tasks/lm:chat",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "synthetic",
    srcs = ["synthetic.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/inputs:base_input_generator",
        "//ciklo/core/text:tokenizer",
        "//ciklo/tasks/lm:__init__",
        "//ciklo/tasks/lm:inputs",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "transformer",
    srcs = ["transformer.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:masks",
        "//ciklo/core/layers/attention:transformer",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:embedding",
        "//ciklo/core/layers:stacks",
        "//ciklo/core/tensors:shapes",
        "//ciklo/tasks/lm:__init__",
        "//ciklo/tasks/lm:body",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "transformer_xl",
    srcs = ["transformer_xl.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:masks",
        "//ciklo/core/layers/attention:multi_headed",
        "//ciklo/core/layers:memory",
        "//ciklo/tasks/lm:__init__",
        "//ciklo/tasks/lm:transformer",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "xlnet",
    srcs = ["xlnet.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/state:randomness",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/task:base_model",
        "//ciklo/core/tensors:border",
        "//ciklo/core/tensors:shapes",
        "//ciklo/core/text:notices",
        "//ciklo/tasks/lm:__init__",
        "//ciklo/tasks/lm:language_model",
        "//ciklo/tasks/lm:transformer_xl",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)
