"""Who waits for whom in the cache, and what the user is told of it."""

import contextvars
import threading

from torchport.events import listening
from torchport.system.cache import Cache
from torchport.system.locks import locked


def order_of_two_threads(lock):
    order = []

    def second():
        with lock():
            order.append("second")

    thread = threading.Thread(target=contextvars.copy_context().run, args=[second])
    with lock():
        thread.start()
        thread.join(0.2)
        order.append("first")
    thread.join()
    return order


def test_a_thread_waits_for_its_own_process_without_blaming_another_torchport(tmp_path):
    cache, said = Cache.open(tmp_path), []
    with listening(said.append):
        order = order_of_two_threads(lambda: cache.lock("roots", "a"))
    assert (order, said) == (["first", "second"], [])


def test_so_does_a_thread_that_wants_any_other_file(tmp_path):
    waits = []
    order = order_of_two_threads(lambda: locked(tmp_path / "download", lambda: waits.append("waited")))
    assert (order, waits) == (["first", "second"], [])
