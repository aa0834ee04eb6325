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
    name = "costs",
    srcs = ["costs.py"],
    deps = [
        "//ciklo/core/layers:adapters",
        "//ciklo/core/model:base_layer",
        "//ciklo/tasks/nas:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "gates",
    srcs = ["gates.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo/core/tensors:distributions",
        "//ciklo/core/training:schedule",
        "//ciklo/tasks/nas:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "network",
    srcs = ["network.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:pooling",
        "//ciklo/core/model:base_layer",
        "//ciklo/tasks/image:resnet",
        "//ciklo/tasks/nas:__init__",
        "//ciklo/tasks/nas:costs",
        "//ciklo/tasks/nas:gates",
        "//ciklo/tasks/nas:operations",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "operations",
    srcs = ["operations.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:depthwise",
        "//ciklo/core/layers:pooling",
        "//ciklo/core/model:base_layer",
        "//ciklo/tasks/image:resnet",
        "//ciklo/tasks/nas:__init__",
        "//ciklo/tasks/nas:costs",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "search",
    srcs = ["search.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/scoring:basic",
        "//ciklo/core/state:step_context",
        "//ciklo/core/summaries:plot",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo/core/training:learner",
        "//ciklo/core/training:optimizer",
        "//ciklo/core/training:schedule",
        "//ciklo/tasks/image:classifier",
        "//ciklo/tasks/nas:__init__",
        "//ciklo/tasks/nas:costs",
        "//ciklo/tasks/nas:network",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)
