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
    name = "camera",
    srcs = ["camera.py"],
    deps = [
        "//ciklo/tasks/mesh:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "composing",
    srcs = ["composing.py"],
    deps = [
        "//ciklo/tasks/mesh:__init__",
        "//ciklo/tasks/mesh:camera",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "features",
    srcs = ["features.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/layers:conv",
        "//ciklo/core/layers:linear",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/tensors:shapes",
        "//ciklo/tasks/mesh:__init__",
        "//ciklo/tasks/mesh:camera",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "graph",
    srcs = ["graph.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/model:base_layer",
        "//ciklo/core/state:weight_init",
        "//ciklo/tasks/mesh:__init__",
        "//ciklo/tasks/mesh:features",
        "//ciklo/tasks/mesh:topology",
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
        "//ciklo/core/data:archives",
        "//ciklo/core/inputs:base_input_generator",
        "//ciklo/core/state:randomness",
        "//ciklo/core/text:corpus",
        "//ciklo/tasks/mesh:__init__",
        "//ciklo/tasks/mesh:camera",
        "//ciklo/tasks/mesh:composing",
        "//ciklo/tasks/mesh:surfaces",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "losses",
    srcs = ["losses.py"],
    deps = [
        "//ciklo/core/state:randomness",
        "//ciklo/tasks/mesh:__init__",
        "//ciklo/tasks/mesh:graph",
        "//ciklo/tasks/mesh:topology",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "obj",
    srcs = ["obj.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/core/base:files",
        "//ciklo/tasks/mesh:__init__",
        "//ciklo/tasks/mesh:polygons",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "outputs",
    srcs = ["outputs.py"],
    deps = [
        "//ciklo/core/scoring:basic",
        "//ciklo/core/summaries:plot",
        "//ciklo/core/summaries:summary_utils",
        "//ciklo/tasks/mesh:__init__",
        "//ciklo/tasks/mesh:camera",
        "//ciklo/tasks/mesh:surfaces",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "pixel2mesh",
    srcs = ["pixel2mesh.py"],
    deps = [
        "//ciklo/core/base:nested_map",
        "//ciklo/core/config:hyperparams",
        "//ciklo/core/scoring:basic",
        "//ciklo/core/summaries:plot",
        "//ciklo/core/task:base_model",
        "//ciklo/core/tensors:checks",
        "//ciklo/core/tensors:shapes",
        "//ciklo/tasks/mesh:__init__",
        "//ciklo/tasks/mesh:features",
        "//ciklo/tasks/mesh:graph",
        "//ciklo/tasks/mesh:losses",
        "//ciklo/tasks/mesh:outputs",
        "//ciklo/tasks/mesh:surfaces",
        "//ciklo/tasks/mesh:topology",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "polygons",
    srcs = ["polygons.py"],
    deps = [
        "//ciklo/tasks/mesh:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "surfaces",
    srcs = ["surfaces.py"],
    deps = [
        "//ciklo/core/base:errors",
        "//ciklo/tasks/mesh:__init__",
        "//ciklo/tasks/mesh:obj",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)

py_library(
    name = "topology",
    srcs = ["topology.py"],
    deps = [
        "//ciklo/tasks/mesh:__init__",
        "//ciklo/tasks:__init__",
        "//ciklo:__init__",
    ],
)
