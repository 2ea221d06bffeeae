"""Ctrl-C as a request to stop, so that no number of presses can cut the stopping or the saving short."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

# SIGBREAK is Ctrl-Break on Windows, and SIGHUP a closed terminal elsewhere.
_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK", "SIGHUP") if hasattr(signal, name)
]


@contextmanager
def deferred_interrupts(request_stop: Callable[[], None]) -> Iterator[None]:
    """Turn interrupts into calls of `request_stop`, and raise `KeyboardInterrupt` once the block is over.

    `request_stop` may run between any two bytecodes, so it must only set flags and take no lock.
    """
    caught = []

    def handle(number: int, frame: FrameType | None) -> None:
        caught.append(number)
        request_stop()

    try:
        with _handled_by(handle):
            yield
    finally:
        if caught:
            raise KeyboardInterrupt


@contextmanager
def prompt_interrupts() -> Iterator[None]:
    """Let an interrupt end a wait for the keyboard, even inside `deferred_interrupts`."""
    with _handled_by(signal.default_int_handler):
        yield


@contextmanager
def _handled_by(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():  # no other thread receives signals
            for number in _SIGNALS:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    restore.callback(signal.signal, number, signal.signal(number, handler))
        yield
