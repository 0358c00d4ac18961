"""Runs an export in IREE on the CPU, with its weights from files."""

from pathlib import Path

from iree import compiler, runtime

FLAGS = ["--mlir-disable-threading", "--iree-llvmcpu-target-cpu=host"]


def compiled(module, *flags):
    """`module` is the path of an export, or its text."""
    compile_it = compiler.compile_file if isinstance(module, Path) else compiler.compile_str
    return compile_it(str(module), target_backends=["llvm-cpu"], extra_args=[*FLAGS, *flags])


def loaded(program, *weight_files):
    """A function that calls a function of `program` by name, and returns a list of arrays."""
    index = runtime.ParameterIndex()
    for path in weight_files:
        index.load(str(path))
    config = runtime.Config("local-sync")
    provider = index.create_provider(scope="model")
    module = runtime.VmModule.copy_buffer(config.vm_instance, program)
    context = runtime.SystemContext(
        [
            runtime.create_io_parameters_module(config.vm_instance, provider),
            runtime.create_hal_module(config.vm_instance, config.device),
            module,
        ],
        config,
    )

    def call(*inputs, function="main"):
        results = context.modules[module.name][function](*inputs)
        results = results if isinstance(results, tuple) else [results]
        return [each.to_host().copy() for each in results]

    return call
