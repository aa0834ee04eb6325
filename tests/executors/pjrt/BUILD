# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_test")

package(
    default_visibility = ["//visibility:public"],
)

py_test(
    name = "cache_test",
    size = "large",
    srcs = [
        "cache_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/pjrt/cache_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/executors/base:cache",
        "//ciklo/executors/pjrt:lowering",
        "//tests/support:runs",
        "//tests/support:toys",
        "//:everything",
    ],
)

py_test(
    name = "engine_test",
    size = "large",
    srcs = [
        "engine_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/pjrt/engine_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:errors",
        "//ciklo/core:py_utils",
        "//ciklo/executors/pjrt:machine",
        "//ciklo/executors/pjrt:shards",
        "//ciklo/executors:driver",
        "//ciklo/executors:engines",
        "//tests/support:runs",
        "//tests/support:toys",
        "//:everything",
    ],
)

py_test(
    name = "experiments_test",
    size = "large",
    srcs = [
        "experiments_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/pjrt/experiments_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/executors/pjrt:compiling",
        "//ciklo/executors:driver",
        "//ciklo:model_registry",
        "//tests/support:runs",
        "//tests/support:small",
        "//:everything",
    ],
)

py_test(
    name = "hosts_test",
    size = "large",
    srcs = [
        "hosts_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/pjrt/hosts_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//tests/support:chaos",
        "//tests/support:commands",
        "//tests/support:hosts",
        "//tests/support:runs",
        "//tests/support:small",
        "//:everything",
    ],
)

py_test(
    name = "kernels_test",
    size = "large",
    srcs = [
        "kernels_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/pjrt/kernels_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//benchmarks/accelerator:bundle",
        "//benchmarks/accelerator:lowering",
        "//ciklo/core/base:errors",
        "//ciklo/core/base:marks",
        "//ciklo/core/base:target",
        "//ciklo/core/layers/attention:masks",
        "//ciklo/core/layers/attention:multi_headed",
        "//ciklo/core/layers/attention:rotary",
        "//ciklo/core/state:step_context",
        "//ciklo/executors/pjrt:compiling",
        "//ciklo/executors/pjrt:kernels",
        "//ciklo/executors/tracing:flops",
        "//ciklo/executors:driver",
        "//ciklo/executors:engines",
        "//ciklo:model_registry",
        "//tests/support:runs",
        "//tests/support:small",
        "//:everything",
    ],
)

py_test(
    name = "link_test",
    size = "large",
    srcs = [
        "link_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/pjrt/link_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/executors/pjrt/hosts:link",
        "//tests/support:commands",
        "//:everything",
    ],
)

py_test(
    name = "mesh_test",
    size = "large",
    srcs = [
        "mesh_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/pjrt/mesh_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:errors",
        "//ciklo/core:gshard_utils",
        "//ciklo/core:py_utils",
        "//ciklo/executors/programs:occupancy",
        "//ciklo/executors:driver",
        "//tests/support:meshes",
        "//tests/support:runs",
        "//tests/support:toys",
        "//:everything",
    ],
)

py_test(
    name = "slices_test",
    size = "large",
    srcs = [
        "slices_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/pjrt/slices_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/state:first_values",
        "//ciklo/executors/base:bundle_writing",
        "//ciklo/executors/base:bundles",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/executors:driver",
        "//tests/support:hosts",
        "//tests/support:meshes",
        "//tests/support:runs",
        "//tests/support:small",
        "//tests/support:toys",
        "//:everything",
    ],
)

py_test(
    name = "trainer_test",
    size = "large",
    srcs = [
        "trainer_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/pjrt/trainer_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo:model_registry",
        "//ciklo:predictor",
        "//tests/support:chaos",
        "//tests/support:commands",
        "//tests/support:runs",
        "//:everything",
    ],
)
