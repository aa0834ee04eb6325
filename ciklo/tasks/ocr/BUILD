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
    name = "encoder",
    srcs = ["encoder.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:conv",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:padding",
        "//ciklo/tasks/ocr:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "figures",
    srcs = ["figures.py"],
    deps = [
        "//ciklo/core/scoring:basic",
        "//ciklo/core/summaries:plot",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo/tasks/ocr:__init__",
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
        "//ciklo/core/data:pictures",
        "//ciklo/core/data:served_pictures",
        "//ciklo/core/inputs:bucketed_input",
        "//ciklo/core/text:tokenizer",
        "//ciklo/core/text:word_lists",
        "//ciklo/tasks/ocr:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "pairing",
    srcs = ["pairing.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/data:archives",
        "//ciklo/tasks/ocr:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "reader",
    srcs = ["reader.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/decoding:search",
        "//ciklo/core/layers/attention:additive",
        "//ciklo/core/layers/recurrent:attending",
        "//ciklo/core/layers:embedding",
        "//ciklo/core/layers:softmax",
        "//ciklo/core/scoring:basic",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/summaries:plot",
        "//ciklo/core/task:base_model",
        "//ciklo/core/tensors:border",
        "//ciklo/core/tensors:ctc",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/text:notices",
        "//ciklo/core/text:scores",
        "//ciklo/tasks/ocr:__init__",
        "//ciklo/tasks/ocr:encoder",
        "//ciklo/tasks/ocr:figures",
        "//ciklo/tasks/ocr:inputs",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "scans",
    srcs = ["scans.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/data:archives",
        "//ciklo/core/data:fingerprint",
        "//ciklo/core/data:pictures",
        "//ciklo/core/state:randomness",
        "//ciklo/core/text:corpus",
        "//ciklo/core/text:notices",
        "//ciklo/core/text:served",
        "//ciklo/tasks/ocr:__init__",
        "//ciklo/tasks/ocr:inputs",
        "//ciklo/tasks/ocr:pairing",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)
