# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/executors/export:__subpackages__",
        "//ciklo/executors/inputs:__subpackages__",
        "//ciklo/executors/jobs:__subpackages__",
        "//ciklo/executors/programs:__subpackages__",
        "//ciklo/executors/storage:__subpackages__",
        "//ciklo/executors:__pkg__",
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
    name = "adapter",
    srcs = ["adapter.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/data:omissions",
        "//ciklo/core/inputs:base_input_generator",
        "//ciklo/core/inputs:datasource",
        "//ciklo/core/inputs:input_graph",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:as_eager",
        "//ciklo/core/state:randomness",
        "//ciklo/core/text:tokenizer",
        "//ciklo/executors/base:graph_ops",
        "//ciklo/executors/inputs:__init__",
        "//ciklo/executors/inputs:reading",
        "//ciklo/executors/inputs:repeatability",
        "//ciklo/executors/inputs:source",
        "//ciklo/executors/session:sessions",
        "//ciklo/executors/tracing:batches",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "bounds",
    srcs = ["bounds.py"],
    deps = [
        "//ciklo/executors/inputs:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "bucketed",
    srcs = ["bucketed.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/inputs:bucketed_input",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/inputs:__init__",
        "//ciklo/executors/inputs:bounds",
        "//ciklo/executors/inputs:indexed",
        "//ciklo/executors/inputs:mixed",
        "//ciklo/executors/inputs:shuffling",
        "//ciklo/executors/inputs:source",
        "//ciklo/executors/tracing:batches",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "indexed",
    srcs = ["indexed.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/inputs:base_input_generator",
        "//ciklo/core/state:randomness",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/inputs:__init__",
        "//ciklo/executors/inputs:shuffling",
        "//ciklo/executors/inputs:source",
        "//ciklo/executors/tracing:batches",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "joined",
    srcs = ["joined.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/executors/engine:choice",
        "//ciklo/executors/inputs:__init__",
        "//ciklo/executors/inputs:source",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "mixed",
    srcs = ["mixed.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/inputs:text_input",
        "//ciklo/executors/inputs:__init__",
        "//ciklo/executors/inputs:indexed",
        "//ciklo/executors/inputs:shuffling",
        "//ciklo/executors/inputs:source",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "prefetch",
    srcs = ["prefetch.py"],
    deps = [
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/inputs:__init__",
        "//ciklo/executors/inputs:reading",
        "//ciklo/executors/inputs:streams",
        "//ciklo/executors/tracing:batches",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "preprocessed",
    srcs = ["preprocessed.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/state:as_eager",
        "//ciklo/core/state:randomness",
        "//ciklo/executors/inputs:__init__",
        "//ciklo/executors/inputs:indexed",
        "//ciklo/executors/inputs:reading",
        "//ciklo/executors/inputs:repeatability",
        "//ciklo/executors/inputs:source",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "reading",
    srcs = ["reading.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/executors/base:graph_ops",
        "//ciklo/executors/inputs:__init__",
        "//ciklo/executors/session:sessions",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "repeatability",
    srcs = ["repeatability.py"],
    deps = [
        "//ciklo/core/data:omissions",
        "//ciklo/executors/inputs:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "shares",
    srcs = ["shares.py"],
    deps = [
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/inputs:__init__",
        "//ciklo/executors/inputs:bucketed",
        "//ciklo/executors/inputs:indexed",
        "//ciklo/executors/inputs:joined",
        "//ciklo/executors/inputs:source",
        "//ciklo/executors/inputs:streams",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "shuffling",
    srcs = ["shuffling.py"],
    deps = [
        "//ciklo/executors/inputs:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "sorting",
    srcs = ["sorting.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/inputs:__init__",
        "//ciklo/executors/inputs:adapter",
        "//ciklo/executors/inputs:source",
        "//ciklo/executors/tracing:batches",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "source",
    srcs = ["source.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/inputs:base_input_generator",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/inputs:__init__",
        "//ciklo/executors/tracing:batches",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "streams",
    srcs = ["streams.py"],
    deps = [
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/inputs:base_input_generator",
        "//ciklo/core/inputs:bucketed_input",
        "//ciklo/core/inputs:text_input",
        "//ciklo/core/model:base_layer",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/inputs:__init__",
        "//ciklo/executors/inputs:adapter",
        "//ciklo/executors/inputs:bucketed",
        "//ciklo/executors/inputs:indexed",
        "//ciklo/executors/inputs:joined",
        "//ciklo/executors/inputs:mixed",
        "//ciklo/executors/inputs:preprocessed",
        "//ciklo/executors/inputs:sorting",
        "//ciklo/executors/inputs:source",
        "//ciklo/executors/tracing:batches",
        "//ciklo:__init__",
    ],
)
