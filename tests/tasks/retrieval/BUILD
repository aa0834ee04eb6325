# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_test")

package(
    default_visibility = ["//visibility:public"],
)

py_test(
    name = "dual_encoder_test",
    size = "large",
    srcs = [
        "dual_encoder_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/retrieval/dual_encoder_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//benchmarks:baselines",
        "//ciklo/core/layers:__init__",
        "//ciklo/core:base_model_params",
        "//ciklo/core:errors",
        "//ciklo/core:experiment",
        "//ciklo/core:nested_map",
        "//ciklo/core:optimizer",
        "//ciklo/executors:driver",
        "//ciklo/params:recipes",
        "//ciklo/tasks/image:convnet",
        "//ciklo/tasks/image:inputs",
        "//ciklo/tasks/retrieval:contrastive",
        "//ciklo/tasks/retrieval:dual_encoder",
        "//ciklo:model_registry",
        "//ciklo:predictor",
        "//tests/support:runs",
        "//tests/support:texts",
        "//:everything",
    ],
)

py_test(
    name = "ranking_test",
    size = "large",
    srcs = [
        "ranking_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/retrieval/ranking_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/tasks/retrieval:ranking",
        "//:everything",
    ],
)
