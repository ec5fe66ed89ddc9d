"""A fork in the middle of another thread's first call."""

import pytest
from support.processes import run_python

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]


def test_a_child_never_inherits_the_lock_of_a_lazy_import():
    output = run_python(
        """
        import os, signal, sys, threading, time, warnings
        import tensorfill

        warnings.simplefilter("ignore", DeprecationWarning)

        class Pause:
            '''Holds an import open until the main thread is about to fork.'''

            def find_spec(self, name, path, target=None):
                if name == slow and threading.current_thread() is not threading.main_thread():
                    import importlib.machinery
                    spec = importlib.machinery.PathFinder.find_spec(name, path)
                    run = spec.loader.exec_module
                    spec.loader.exec_module = lambda m: (began.set(), time.sleep(0.2), run(m))
                    return spec

        sys.meta_path.insert(0, Pause())
        for slow, call in (
            ("tensorfill._values.quantized", lambda: tensorfill.Quantized(1, scale=1)),
            ("decimal", lambda: tensorfill.scalar("0.1", "float32")),
            ("tensorfill._values.times", lambda: tensorfill.scalar("2020-01-01", "M8[D]")),
            ("tensorfill._sources.exports", lambda: tensorfill.fill(bytearray(1), 1)),
        ):
            began = threading.Event()
            (thread := threading.Thread(target=call)).start()
            assert began.wait(30), slow
            if not (child := os.fork()):
                signal.alarm(20)
                call()
                os._exit(0)
            print(os.waitpid(child, 0)[1])
            thread.join()
        """
    )
    assert output.split() == ["0"] * 4
