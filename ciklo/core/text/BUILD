# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/core/audio:__subpackages__",
        "//ciklo/core/inputs:__subpackages__",
        "//ciklo/core/ported:__subpackages__",
        "//ciklo/core/task:__subpackages__",
        "//ciklo/core/testing:__subpackages__",
        "//ciklo/core/text:__subpackages__",
        "//ciklo/core/training:__subpackages__",
        "//ciklo/core:__pkg__",
        "//ciklo/executors:__subpackages__",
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
    deps = ["//ciklo:__init__"],
)

py_library(
    name = "arrow",
    srcs = ["arrow.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/base:progress",
        "//ciklo/core/text:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "ascii",
    srcs = ["ascii.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/text:__init__",
        "//ciklo/core/text:string_ops",
        "//ciklo/core/text:tokenizer",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "bert_text",
    srcs = ["bert_text.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/text:__init__",
        "//ciklo/core/text:characters",
        "//ciklo/core/text:hub",
        "//ciklo/core/text:string_ops",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "bulk",
    srcs = ["bulk.py"],
    deps = [
        "//ciklo/core/text:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "byte_pair_ops",
    srcs = ["byte_pair_ops.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/text:__init__",
        "//ciklo/core/text:hub_settings",
        "//ciklo/core/text:string_ops",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "characters",
    srcs = ["characters.py"],
    deps = [
        "//ciklo/core/text:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "charsmap_ops",
    srcs = ["charsmap_ops.py"],
    deps = [
        "//ciklo/core/text:__init__",
        "//ciklo/core/text:string_ops",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "chat_rows",
    srcs = ["chat_rows.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/text:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "chat_template",
    srcs = ["chat_template.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/text:__init__",
        "//ciklo/core/text:chat_rows",
        "//ciklo/core/text:hub",
        "//ciklo/core/text:hub_files",
        "//ciklo/core/text:sandbox",
        "//ciklo/core/text:string_ops",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "corpus",
    srcs = ["corpus.py"],
    deps = [
        "//ciklo/core/base:files",
        "//ciklo/core/data:fingerprint",
        "//ciklo/core/text:__init__",
        "//ciklo/core/text:corpus_writer",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "corpus_writer",
    srcs = ["corpus_writer.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/base:progress",
        "//ciklo/core/text:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "error_rates",
    srcs = ["error_rates.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/scoring:basic",
        "//ciklo/core/text:__init__",
        "//ciklo/core/text:scores",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "hub",
    srcs = ["hub.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/text:__init__",
        "//ciklo/core/text:bulk",
        "//ciklo/core/text:byte_pair_ops",
        "//ciklo/core/text:hub_files",
        "//ciklo/core/text:hub_settings",
        "//ciklo/core/text:hub_weights",
        "//ciklo/core/text:tokenizer",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "hub_files",
    srcs = ["hub_files.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/text:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "hub_settings",
    srcs = ["hub_settings.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/text:__init__",
        "//ciklo/core/text:hub_files",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "hub_weights",
    srcs = ["hub_weights.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/state:lazy",
        "//ciklo/core/state:variables",
        "//ciklo/core/text:__init__",
        "//ciklo/core/text:hub_files",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "lines",
    srcs = ["lines.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/text:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "notices",
    srcs = ["notices.py"],
    deps = [
        "//ciklo/core/text:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "packing",
    srcs = ["packing.py"],
    deps = [
        "//ciklo/core/text:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "patterns",
    srcs = ["patterns.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/text:__init__",
        "//ciklo/core/text:arrow",
        "//ciklo/core/text:saved",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "piece_learning",
    srcs = ["piece_learning.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/text:__init__",
        "//ciklo/core/text:characters",
        "//ciklo/core/text:sentencepiece_ops",
        "//ciklo/core/text:tokenizer",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "records",
    srcs = ["records.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:progress",
        "//ciklo/core/text:__init__",
        "//ciklo/core/text:arrow",
        "//ciklo/core/text:lines",
        "//ciklo/core/text:tables",
        "//ciklo/core/text:tfrecords",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "sandbox",
    srcs = ["sandbox.py"],
    deps = [
        "//ciklo/core/text:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "saved",
    srcs = ["saved.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/text:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "scores",
    srcs = ["scores.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/scoring:basic",
        "//ciklo/core/summaries:plot",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo/core/text:__init__",
        "//ciklo/core/text:characters",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "sentencepiece_ops",
    srcs = ["sentencepiece_ops.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/text:__init__",
        "//ciklo/core/text:charsmap_ops",
        "//ciklo/core/text:string_ops",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "served",
    srcs = ["served.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/tensors:checks",
        "//ciklo/core/text:__init__",
        "//ciklo/core/text:string_ops",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "spans",
    srcs = ["spans.py"],
    deps = [
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/text:__init__",
        "//ciklo/core/text:bert_text",
        "//ciklo/core/text:characters",
        "//ciklo/core/text:hub",
        "//ciklo/core/text:string_ops",
        "//ciklo/core/text:vocabulary_files",
        "//ciklo/core/text:word_lists",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "string_ops",
    srcs = ["string_ops.py"],
    deps = [
        "//ciklo/core/text:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "subwords",
    srcs = ["subwords.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/text:__init__",
        "//ciklo/core/text:characters",
        "//ciklo/core/text:piece_learning",
        "//ciklo/core/text:sentencepiece_ops",
        "//ciklo/core/text:string_ops",
        "//ciklo/core/text:tokenizer",
        "//ciklo/core/text:word_lists",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "tables",
    srcs = ["tables.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/text:__init__",
        "//ciklo/core/text:lines",
        "//ciklo/core/text:tsv",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "tfrecords",
    srcs = ["tfrecords.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/text:__init__",
        "//ciklo/core/text:lines",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "tokenizer",
    srcs = ["tokenizer.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/tensors:border",
        "//ciklo/core/text:__init__",
        "//ciklo/core/text:lines",
        "//ciklo/core/text:string_ops",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "tsv",
    srcs = ["tsv.py"],
    deps = [
        "//ciklo/core/text:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "vocabulary_files",
    srcs = ["vocabulary_files.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/text:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "word_lists",
    srcs = ["word_lists.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/text:__init__",
        "//ciklo/core/text:characters",
        "//ciklo/core/text:lines",
        "//ciklo/core/text:string_ops",
        "//ciklo/core/text:tokenizer",
        "//ciklo/core/text:vocabulary_files",
        "//ciklo:__init__",
    ],
)
