"""`cuda.launchconfig`: what an overload sees of the launch that compiles it, and callbacks before launches."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from keelback import cuda, errors, extending
from keelback.cuda import launchconfig

pytestmark = pytest.mark.filterwarnings("ignore:Grid size", "ignore:Host array")


def kernel_that_stores(compute):
    """Its value is what `compute` gives while the kernel is compiled."""

    def constant(): ...

    @extending.overload(constant)
    def choose():
        value = compute()
        return lambda: value

    @cuda.jit
    def store(out):
        out[0] = constant()

    return store


def stored(configured, dtype=np.int64):
    out = np.zeros(1, dtype)
    configured(out)
    return out[0]


def block_size():
    config = launchconfig.ensure_current_launch_config()
    config.dispatcher.mark_launch_config_sensitive()
    return config.blockdim[0]


def test_an_overload_sees_the_launch_only_while_it_compiles():
    seen = []

    def look():
        config = launchconfig.current_launch_config()
        seen.append(config and (config.dispatcher, config.griddim, config.blockdim, config.sharedmem, len(config.args)))
        return len(seen)

    kernel = kernel_that_stores(look)
    assert stored(kernel[(2, 3), 4, 0, 16]) == stored(kernel[1, 1]) == 1
    kernel.compile("void(int32[::1])")
    stored(kernel.forall(1), np.int16)
    assert seen == [(kernel, (2, 3, 1), (4, 1, 1), 16, 1), None, None]
    assert launchconfig.current_launch_config() is None and kernel[1, 1].args is None


def test_a_failed_compilation_leaves_no_launch_behind():
    with pytest.raises(errors.TypingError, match="by zero"):
        stored(kernel_that_stores(lambda: 1 // 0)[1, 1])
    with pytest.raises(RuntimeError, match="No launch config set"):
        launchconfig.ensure_current_launch_config()


def test_a_sensitive_kernel_has_code_for_each_shape():
    asked = []
    kernel = kernel_that_stores(lambda: asked.append(None) or block_size())
    assert [stored(kernel[1, size]) for size in (32, 64, 32)] == [32, 64, 32]
    count = len(asked)
    assert stored(kernel[1, 64]) == 64 and len(asked) == count
    assert stored(kernel[1, 8], np.int32) == 8
    kernel.recompile()
    assert stored(kernel[1, 32]) == 32 and len(asked) == count + 2


def test_threads_that_compile_at_once_each_get_their_own_shape():
    both, waited = threading.Barrier(2, timeout=60), set()

    def together():
        if threading.get_ident() not in waited:
            waited.add(threading.get_ident())
            both.wait()
        return block_size()

    kernel = kernel_that_stores(together)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda size: stored(kernel[1, size]), (3, 5))) == [3, 5]


def test_only_the_launched_kernel_can_be_marked():
    other = kernel_that_stores(int)
    with pytest.raises(errors.TypingError, match="only the kernel that is being launched"):
        stored(kernel_that_stores(other.mark_launch_config_sensitive)[1, 1])


def test_capturing_the_launch_that_compiles():
    kernel = kernel_that_stores(int)
    with launchconfig.capture_compile_config(kernel) as first:
        stored(kernel[2, 7])
    with launchconfig.capture_compile_config(kernel) as second:
        stored(kernel[1, 1])
    assert first["config"].blockdim == (7, 1, 1) and second["config"] is None


def test_callbacks_run_before_each_launch_of_their_configuration():
    calls = []

    def register():
        callbacks = launchconfig.ensure_current_launch_config().pre_launch_callbacks
        callbacks.append(lambda code, config: calls.append((code, config.blockdim[0], config.args[0][0])))
        return 9

    kernel = kernel_that_stores(register)
    assert [stored(kernel[1, size]) for size in (2, 3, 2)] == [9, 9, 9]
    (code,) = kernel.overloads.values()
    assert calls == [(code, 2, 0)] * 2
    with pytest.raises(pickle.PicklingError, match="pre-launch callbacks"):
        pickle.dumps(kernel[1, 2])


def test_a_callback_that_raises_stops_the_launch():
    kernel, out, stream = kernel_that_stores(lambda: 1), cuda.to_device([0]), cuda.stream()
    kernel[1, 1, stream].pre_launch_callbacks.append(lambda code, config: 1 // 0)
    with pytest.raises(ZeroDivisionError):
        kernel[1, 1, stream](out)
    assert out[0] == 0
    kernel.call((out,), kernel[1, 1])
    assert out[0] == 1
