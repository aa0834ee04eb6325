# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_library")

package(
    default_visibility = [
        "//:__pkg__",
        "//benchmarks:__pkg__",
        "//ciklo/core/ported:__subpackages__",
        "//ciklo/core/testing:__subpackages__",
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
    deps = [
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "dot_product",
    srcs = ["dot_product.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:time_major",
        "//ciklo/core/layers:dropout",
        "//ciklo/core/ported/attention:__init__",
        "//ciklo/core/ported/attention:refusals",
        "//ciklo/core/ported/builders:symbols",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "heads",
    srcs = ["heads.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:time_major",
        "//ciklo/core/layers:linear",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/attention:__init__",
        "//ciklo/core/ported/attention:dot_product",
        "//ciklo/core/ported/attention:refusals",
        "//ciklo/core/ported/builders:symbols",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:checks",
        "//ciklo/core/tensors:scopes",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "location",
    srcs = ["location.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:carried",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:additive",
        "//ciklo/core/layers/attention:time_major",
        "//ciklo/core/layers:linear",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/attention:__init__",
        "//ciklo/core/ported/attention:refusals",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "merging",
    srcs = ["merging.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:additive",
        "//ciklo/core/layers/attention:time_major",
        "//ciklo/core/layers:linear",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/attention:__init__",
        "//ciklo/core/ported/attention:refusals",
        "//ciklo/core/ported/layers:gates",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:weight_init",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "monotonic",
    srcs = ["monotonic.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers/attention:additive",
        "//ciklo/core/layers/attention:time_major",
        "//ciklo/core/layers:linear",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/attention:__init__",
        "//ciklo/core/ported/attention:location",
        "//ciklo/core/ported/attention:refusals",
        "//ciklo/core/ported:__init__",
        "//ciklo/core/state:randomness",
        "//ciklo/core/state:scan",
        "//ciklo/core/state:weight_init",
        "//ciklo/core/tensors:padding",
        "//ciklo/core/tensors:shapes",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "refusals",
    srcs = ["refusals.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/ported/attention:__init__",
        "//ciklo/core/ported:__init__",
        "//ciklo:__init__",
    ],
)
