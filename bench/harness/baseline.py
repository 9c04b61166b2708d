"""Our side of a row beside the same side of an earlier commit, turn by turn."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from .figures import Figure
from .lab import Figures, Lab


class Baton:
    """Lets two runs of a row alternate. Only its holder runs."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._queue = [0, 1]

    def wait(self, runner: int) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._queue[0] == runner)

    def drop(self) -> None:
        with self._changed:
            self._queue.pop(0)
            self._changed.notify_all()

    def pass_on(self, runner: int) -> None:
        with self._changed:
            self._queue.append(runner)
            self.drop()
            self.wait(runner)


def compare(
    row: Callable[[Lab], Figures], present: Lab, earlier: Lab, name: str
) -> list[Figure]:
    labs = [present, earlier]
    baton = Baton()

    def run(runner: int) -> list[Figure]:
        def before_turn() -> None:
            baton.pass_on(runner)
            labs[1 - runner].settle()

        baton.wait(runner)
        labs[runner].before_turn = before_turn
        try:
            with labs[runner].scope():
                return list(row(labs[runner]))
        finally:
            baton.drop()

    with ThreadPoolExecutor(2) as pool:
        new, old = pool.map(run, range(2))
    pairs = {(a.title, a.unit): (a.ours, b.ours) for a, b in zip(new, old) if a.ours}
    return [Figure(*what, ours, name, other) for what, (ours, other) in pairs.items()]
