"""The bench's questions, put to the operator in the window."""

import queue
from collections.abc import Callable
from functools import partial

from benchlab.acquisition import Operator, Question, Stopped
from benchlab.gui.banner import Banner
from benchlab.gui.tasks import Tasks

_ANSWERS = {
    "chair-empty": ("The chair is empty", "Cancel"),
    "seated": ("Yes, approach", "Cancel"),
    "jog": ("Jog", "Cancel"),
    "repeat-calibration": ("Repeat it", "Keep it"),
    "check-lens": ("Stop and check", "It is the right lens"),
    "device": ("Done", "Cancel"),
}


class BannerOperator(Operator):
    """Holds the bench's thread until a button is clicked. Once `stopped` says so, it asks nothing."""

    def __init__(self, banner: Banner, tasks: Tasks, stopped: Callable[[], bool]) -> None:
        self._banner, self._tasks, self._stopped = banner, tasks, stopped
        self.calibration_poor = False
        self._answers: queue.SimpleQueue[bool | None] = queue.SimpleQueue()

    def ask(self, question: Question) -> bool:
        # A queue for each question, so that a late click cannot answer the next one.
        answers = self._answers = queue.SimpleQueue()
        yes, no = _ANSWERS.get(question.kind, ("Yes", "No"))
        buttons, role = {yes: partial(answers.put, True), no: partial(answers.put, False)}, "caution"
        if question.kind == "repeat-calibration" and not self.calibration_poor:
            buttons, role = dict(reversed(buttons.items())), "success"
        self._tasks.soon(lambda: self._banner.tell(question.text, role, buttons))
        answer = None if self._stopped() else answers.get()
        self._tasks.soon(self._banner.hide)
        if answer is None:
            raise Stopped("Stopped by the operator.")
        return answer

    def withdraw(self) -> None:
        """End the work that waits for an answer, if any does. A "no" might discard a seating."""
        self._answers.put(None)
