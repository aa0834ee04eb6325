# Written by dev/build_files.py from the imports; run `make build-files`.

package(
    default_visibility = ["//visibility:public"],
)

filegroup(
    name = "vectors",
    srcs = glob(["**/*.json"]),
)
