# Written by dev/build_files.py from the imports; run `make build-files`.

load("@rules_python//python:defs.bzl", "py_test")

package(
    default_visibility = ["//visibility:public"],
)

py_test(
    name = "encoder_test",
    size = "large",
    srcs = [
        "encoder_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/asr/encoder_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/layers/speech:subsampling",
        "//ciklo/core/layers:__init__",
        "//ciklo/core:bn_layers",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:errors",
        "//ciklo/core:py_utils",
        "//ciklo/executors:driver",
        "//ciklo/tasks/asr:encoder",
        "//tests/support:runs",
        "//tests/support:steps",
        "//:everything",
    ],
)

py_test(
    name = "frontend_test",
    size = "large",
    srcs = [
        "frontend_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/asr/frontend_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/base:target",
        "//ciklo/core/layers/speech:speed",
        "//ciklo/core/layers:__init__",
        "//ciklo/core/tensors:mel",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:errors",
        "//ciklo/core:nested_map",
        "//ciklo/core:py_utils",
        "//ciklo/core:spectrum_augmenter",
        "//ciklo/executors:driver",
        "//ciklo/tasks/asr:frontend",
        "//tests/support:steps",
        "//tests/support:vectors",
        "//:everything",
    ],
)

py_test(
    name = "inputs_test",
    size = "large",
    srcs = [
        "inputs_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/asr/inputs_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/audio:recordings",
        "//ciklo/core/audio:sound",
        "//ciklo/core/base:cluster_factory",
        "//ciklo/core/base:errors",
        "//ciklo/core/data:workers",
        "//ciklo/core/text:corpus_writer",
        "//ciklo/core/text:hub",
        "//ciklo/tasks/asr:inputs",
        "//ciklo/tasks/asr:tones",
        "//ciklo/tools:examples",
        "//ciklo:model_registry",
        "//tests/support:chats",
        "//tests/support:speech",
        "//:everything",
    ],
)

py_test(
    name = "models_test",
    size = "large",
    srcs = [
        "models_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/asr/models_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/tensors:ctc",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:errors",
        "//ciklo:model_registry",
        "//tests/support:runs",
        "//tests/support:samples",
        "//tests/support:speech",
        "//:everything",
    ],
)

py_test(
    name = "pieces_test",
    size = "large",
    srcs = [
        "pieces_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/asr/pieces_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:py_utils",
        "//ciklo/executors/export:transcripts",
        "//ciklo/tasks/asr:pieces",
        "//:everything",
    ],
)

py_test(
    name = "recognizer_test",
    size = "large",
    srcs = [
        "recognizer_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/asr/recognizer_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core:errors",
        "//ciklo/core:program",
        "//ciklo/executors:driver",
        "//ciklo/tasks/asr:figures",
        "//ciklo/tools/report:page",
        "//ciklo/tools/report:reading",
        "//ciklo/tools:predict",
        "//ciklo:model_registry",
        "//ciklo:predictor",
        "//tests/support:commands",
        "//tests/support:runs",
        "//tests/support:tones",
        "//:everything",
    ],
)

py_test(
    name = "transducer_test",
    size = "large",
    srcs = [
        "transducer_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/asr/transducer_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/decoding:transducer",
        "//ciklo/core/layers/recurrent:cells",
        "//ciklo/core/tensors:rnnt",
        "//ciklo/core:base_model_params",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:errors",
        "//ciklo/core:program",
        "//ciklo/params:recipes",
        "//ciklo/tasks/asr:inputs",
        "//ciklo/tasks/asr:predictor",
        "//ciklo/tasks/asr:transducer",
        "//ciklo:model_registry",
        "//ciklo:predictor",
        "//tests/support:runs",
        "//tests/support:samples",
        "//:everything",
    ],
)

py_test(
    name = "whisper_test",
    size = "large",
    srcs = [
        "whisper_test.py",
        "//dev:pytest_main.py",
    ],
    args = ["tests/tasks/asr/whisper_test.py"],
    data = ["//:pyproject.toml"],
    main = "//dev:pytest_main.py",
    deps = [
        "//ciklo/core/text:hub_files",
        "//ciklo/core/text:hub_weights",
        "//ciklo/core:cluster_factory",
        "//ciklo/core:errors",
        "//ciklo/core:nested_map",
        "//ciklo/executors:driver",
        "//ciklo/tasks/asr:whisper_features",
        "//ciklo/tasks/asr:whisper_text",
        "//ciklo:model_registry",
        "//ciklo:predictor",
        "//tests/support:exports",
        "//tests/support:llamas",
        "//tests/support:runs",
        "//tests/support:whispers",
        "//:everything",
    ],
)
