# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_test")

package(
    default_visibility = ["//visibility:public"],
)

py_test(
    name = "sound_test",
    size = "large",
    srcs = [
        "sound_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/audio/sound_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/audio:sound",
        "//ciklo/core/base:errors",
        "//tests/support:speech",
        "//:everything",
    ],
)

py_test(
    name = "splits_test",
    size = "large",
    srcs = [
        "splits_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/core/audio/splits_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/audio:splits",
        "//ciklo/core/base:errors",
        "//tests/support:speech",
        "//:everything",
    ],
)
