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
    name = "contrastive",
    srcs = ["contrastive.py"],
    deps = [
        "//ciklo/core/state:sharding",
        "//ciklo/core/state:step_context",
        "//ciklo/core/tensors:shapes",
        "//ciklo/tasks/retrieval:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "dual_encoder",
    srcs = ["dual_encoder.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/config:validation",
        "//ciklo/core/inputs:text_input",
        "//ciklo/core/layers:linear",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:variables",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/task:base_model",
        "//ciklo/core/text:notices",
        "//ciklo/core/training:optimizer",
        "//ciklo/tasks/retrieval:__init__",
        "//ciklo/tasks/retrieval:contrastive",
        "//ciklo/tasks/retrieval:features",
        "//ciklo/tasks/retrieval:ranking",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "features",
    srcs = ["features.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/inputs:base_input_generator",
        "//ciklo/core/inputs:sequence_input",
        "//ciklo/core/summaries:plot",
        "//ciklo/core/text:notices",
        "//ciklo/tasks/image:examples",
        "//ciklo/tasks/retrieval:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "ranking",
    srcs = ["ranking.py"],
    deps = [
        "//ciklo/core/scoring:basic",
        "//ciklo/core/text:notices",
        "//ciklo/tasks/retrieval:__init__",
        "//ciklo/tasks/retrieval:contrastive",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "text_encoder",
    srcs = ["text_encoder.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:transformer",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/layers:embedding",
        "//ciklo/core/layers:stacks",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo/tasks/retrieval:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)
