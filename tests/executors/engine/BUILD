# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_test")

package(
    default_visibility = ["//visibility:public"],
)

py_test(
    name = "choice_test",
    size = "large",
    srcs = [
        "choice_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/engine/choice_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:errors",
        "//ciklo/executors/base:environment",
        "//ciklo/executors/engine:choice",
        "//:everything",
    ],
)

py_test(
    name = "protocol_test",
    size = "large",
    srcs = [
        "protocol_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/executors/engine/protocol_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/state:step_context",
        "//ciklo/core/state:variables",
        "//ciklo/core/tensors:checks",
        "//ciklo/core:py_utils",
        "//ciklo/executors/base:monitor",
        "//ciklo/executors/engine:options",
        "//ciklo/executors/engine:protocol",
        "//ciklo/executors/session/devices:local",
        "//ciklo/executors/storage:checkpoints",
        "//ciklo/executors/tracing:batches",
        "//ciklo/executors/tracing:steps",
        "//ciklo/executors:engines",
        "//:everything",
    ],
)
