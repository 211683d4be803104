import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux is known to have a core to spare")

# In a process of its own: only one without threads starts one.
PRELUDE = """
import threading
from layerbook.model.forks import spare_cores
from layerbook.model.threads import on_thread

done_by = []

def work():
    done_by.append("main" if threading.current_thread() is threading.main_thread() else "thread")
    return done_by[-1]
"""


def printed(program, jobs=2):
    environment = os.environ | {"LAYERBOOK_JOBS": str(jobs)}
    done = subprocess.run([sys.executable, "-c", PRELUDE + program], env=environment, capture_output=True, text=True)
    assert done.stderr == ""
    return done.stdout.split()


@pytest.mark.parametrize(("rows", "jobs", "who"), [(10**6, 2, "thread"), (1000, 2, "main"), (10**6, 1, "main")])
def test_work_is_done_once_and_by_a_thread_only_where_that_pays(rows, jobs, who):
    program = f"""
with on_thread(work, rows={rows}) as result:
    print(result(), *done_by)
"""
    assert printed(program, jobs) == [who, who]


def test_work_that_nobody_asks_for_is_not_done_without_a_thread():
    assert printed("with on_thread(work, rows=1): pass\nprint(len(done_by))") == ["0"]


def test_a_fault_is_raised_where_the_result_is_asked_for():
    program = """
with on_thread(lambda: work() / 0, rows=10**6) as result:
    try:
        result()
    except TypeError:
        print(*done_by)
"""
    assert printed(program) == ["thread", "main"]


def test_work_is_done_where_the_system_refuses_a_thread():
    program = """
threading.stack_size(1 << 60)
with on_thread(work, rows=10**6) as result:
    print(result())
"""
    assert printed(program) == ["main"]


def test_the_core_is_spare_again_right_after_the_block():
    program = """
for _ in range(300):
    with on_thread(work, rows=10**6):
        pass
    print(spare_cores(), done_by.pop())
"""
    assert set(printed(program)) == {"1", "thread"}


def test_a_python_without_ctypes_leaves_the_heap_as_it_is():
    program = """
import sys
sys.modules["ctypes"] = None
from layerbook.model.heap import release_free_blocks, use_one_heap
print(use_one_heap(), release_free_blocks())
"""
    assert printed(program) == ["None", "None"]
