"""Who waits for whom in the cache, and what the user is told of it."""

import contextvars
import threading

from torchport.events import listening
from torchport.system.cache import Cache


def test_a_thread_waits_for_its_own_process_without_blaming_another_torchport(tmp_path):
    cache, said, order = Cache.open(tmp_path), [], []

    def second():
        with cache.lock("roots", "a"):
            order.append("second")

    with listening(said.append):
        thread = threading.Thread(target=contextvars.copy_context().run, args=[second])
        with cache.lock("roots", "a"):
            thread.start()
            thread.join(0.2)
            order.append("first")
        thread.join()
    assert (order, said) == (["first", "second"], [])
