# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_test")

package(
    default_visibility = ["//visibility:public"],
)

py_test(
    name = "geometry_test",
    size = "large",
    srcs = [
        "geometry_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/mesh/geometry_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:errors",
        "//ciklo/tasks/mesh:camera",
        "//ciklo/tasks/mesh:features",
        "//ciklo/tasks/mesh:graph",
        "//ciklo/tasks/mesh:losses",
        "//ciklo/tasks/mesh:surfaces",
        "//ciklo/tasks/mesh:topology",
        "//:everything",
    ],
)

py_test(
    name = "obj_test",
    size = "large",
    srcs = [
        "obj_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/mesh/obj_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:errors",
        "//ciklo/tasks/mesh:camera",
        "//ciklo/tasks/mesh:obj",
        "//:everything",
    ],
)

py_test(
    name = "pixel2mesh_test",
    size = "large",
    srcs = [
        "pixel2mesh_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/mesh/pixel2mesh_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:cluster_factory",
        "//ciklo/core:errors",
        "//ciklo/core:nested_map",
        "//ciklo/tasks/mesh:camera",
        "//ciklo/tasks/mesh:composing",
        "//ciklo/tasks/mesh:surfaces",
        "//ciklo:model_registry",
        "//tests/support:runs",
        "//tests/support:samples",
        "//:everything",
    ],
)
