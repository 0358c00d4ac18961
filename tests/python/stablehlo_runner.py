"""Runs exported StableHLO in XLA, through JAX, or in IREE. Each is imported when it is used."""

import functools
import re

import numpy as np
from mlir_runner import Failure, functions_of

IREE_FLAGS = [
    "--iree-llvmcpu-target-cpu=host",
    "--iree-input-demote-f64-to-f32=false",
    # With the C library, for the functions of f64.
    "--iree-llvmcpu-link-embedded=false",
    "--iree-opt-const-eval=false",
    "--mlir-disable-threading",
]


class DynamicShapes(Failure):
    """JAX cannot work out every shape from those of the inputs, which XLA needs."""


def _stored_as(port):
    """The dtype that the signature has. For a narrow type, it is that of its bits."""
    return np.dtype(np.int8) if port.element == "i8" else port.dtype


def _taken(ports, results):
    return [np.array(each).view(port.dtype) for port, each in zip(ports, results, strict=True)]


def _given(ports, arrays):
    pairs = list(zip(ports, map(np.asarray, arrays), strict=True))
    for port, array in pairs:
        assert array.dtype == port.dtype, f"{array.dtype} for {port}"
    return [array.view(_stored_as(port)) for port, array in pairs]


def _with_main(text, function, shapes):
    """The module, with a `main` of static shapes that calls `function`."""
    ports = list(zip(function.arguments, shapes, strict=True))
    arguments = ", ".join(f"%in{at}: {a.type('tensor', b)}" for at, (a, b) in enumerate(ports))
    operands = ", ".join(f"%cast{at}" for at in range(len(ports)))
    given, results = (
        ", ".join(port.type("tensor") for port in side)
        for side in (function.arguments, function.results)
    )
    values = ", ".join(f"%out{at}" for at in range(len(function.results)))
    main = [
        f"func.func @main({arguments}) -> ({results}) {{",
        *(
            f"%cast{at} = stablehlo.convert %in{at} : ({a.type('tensor', b)}) -> {a.type('tensor')}"
            for at, (a, b) in enumerate(ports)
        ),
        f"{values} = func.call @inner_{function.name}({operands}) : ({given}) -> ({results})",
        f"return {values} : {results} }}",
    ]
    text = text.replace("\n  func.func @", "\n  func.func private @inner_")
    return "\n".join([text.rstrip().removesuffix("}"), *main, "}"])


def in_xla(module, function_at=0):
    """A function from arrays to a list of arrays. XLA compiles it for each set of shapes."""
    import jax
    import jax.extend.backend
    import jax.extend.mlir

    text = str(module)
    function = functions_of(text)[function_at]
    backend = jax.extend.backend.get_backend("cpu")

    @functools.cache
    def compiled_for(shapes):
        try:
            static = jax.extend.mlir.refine_polymorphic_shapes(
                _with_main(text, function, shapes).encode(),
                enable_shape_assertions=True,
                validate_static_shapes=True,
            )
            options = jax.extend.backend.get_compile_options(1, 1)
            return backend.compile_and_load(static, backend.local_devices()[:1], options)
        except jax.errors.JaxRuntimeError as error:
            is_dynamic = re.search("dynamic shapes|shape refinement failed", str(error), re.I)
            raise (DynamicShapes if is_dynamic else Failure)(f"XLA: {error}") from None

    def call(*arrays):
        arrays = _given(function.arguments, arrays)
        with jax.enable_x64():
            compiled = compiled_for(tuple(array.shape for array in arrays))
            return _taken(function.results, compiled.execute(list(map(jax.device_put, arrays))))

    return call


def run(module, calls):
    """The results of each call of the module's first function, in XLA."""
    function = in_xla(module)
    return [function(*inputs) for inputs in calls]


@functools.lru_cache(32)
def _iree_module(text, *flags):
    import iree.compiler
    import iree.runtime

    try:
        code = iree.compiler.compile_str(
            text, target_backends=["llvm-cpu"], input_type="stablehlo", extra_args=flags
        )
    except iree.compiler.CompilerToolError as error:
        lines = [line for line in str(error).splitlines() if "error" in line]
        raise Failure(f"IREE: {lines[0] if lines else error}") from None
    return iree.runtime.load_vm_flatbuffer(code, driver="local-sync")


def _iree_function(loaded, name, function):
    """IREE's binding knows fewer dtypes than its runtime, so this passes bytes."""
    import iree.runtime as rt

    device = loaded._context.config.device

    def view_of(port, array):
        name = re.sub(r"^(ui|i|f|bf)", lambda found: _IREE_KINDS[found[1]], port.element)
        return device.allocator.allocate_buffer_copy(
            memory_type=rt.MemoryType.DEVICE_LOCAL,
            allowed_usage=rt.BufferUsage.DEFAULT | rt.BufferUsage.MAPPING,
            device=device,
            buffer=np.require(array, requirements="C").view(f"u{array.itemsize}"),
            element_type=getattr(rt.HalElementType, "BOOL_8" if name == "INT_1" else name),
        )

    def call(*arrays):
        given, taken = rt.VmVariantList(len(arrays)), rt.VmVariantList(len(function.results))
        for port, array in zip(function.arguments, _given(function.arguments, arrays), strict=True):
            given.push_ref(view_of(port, array))
        try:
            loaded._context.vm_context.invoke(loaded.vm_module.lookup_function(name), given, taken)
        except (RuntimeError, ValueError, IndexError) as error:
            raise Failure(f"IREE: {error}") from None
        views = [taken.get_as_object(at, rt.HalBufferView) for at in range(len(taken))]
        return [
            np.array(view.map().asarray(view.shape, np.dtype(f"u{port.dtype.itemsize}"))).view(
                port.dtype
            )
            if 0 not in view.shape
            else np.zeros(view.shape, port.dtype)
            for port, view in zip(function.results, views, strict=True)
        ]

    return call


_IREE_KINDS = {"ui": "INT_", "i": "INT_", "f": "FLOAT_", "bf": "BFLOAT_"}


def in_iree(module, function_at=0, flags=IREE_FLAGS):
    """A function from arrays to a list of arrays. IREE compiles it once, for all shapes."""
    function = functions_of(str(module))[function_at]
    return _iree_function(_iree_module(str(module), *flags), function.name, function)


def run_all_in_iree(jobs):
    """As `mlir_runner.run_all`. The modules are compiled as one."""
    bodies = [
        text.strip().removeprefix("module {").removesuffix("}").replace(" @", f" @m{number}_")
        for number, (text, _) in enumerate(jobs)
    ]
    loaded = _iree_module("\n".join(bodies), *IREE_FLAGS)
    results = []
    for number, (text, calls) in enumerate(jobs):
        function = functions_of(text)[0]
        call = _iree_function(loaded, f"m{number}_{function.name}", function)
        results.append([call(*inputs) for inputs in calls])
    return results
