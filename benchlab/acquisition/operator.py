"""The questions that only the person at the bench can answer."""

from dataclasses import dataclass
from typing import Literal

from benchlab.errors import InputError


@dataclass(frozen=True)
class Question:
    """A yes-or-no question."""

    kind: Literal[
        "chair-empty", "seated", "head-stayed", "jog", "check-lens", "repeat-calibration", "screen", "device"
    ]
    text: str

    @property
    def optional(self) -> bool:
        """Whether work may go on as if the answer were no, when nobody is there."""
        return self.kind in ("check-lens", "repeat-calibration")


class Operator:
    """Nobody is at the bench. A front end overrides `ask`, which is called on the thread that waits."""

    def ask(self, question: Question) -> bool:
        if question.optional:
            return False
        raise InputError(f"This needs an operator at the bench, to answer: {question.text}")

    def confirm(self, text: str) -> bool:
        """Put a driver's request, such as a manual stage's to turn its micrometer."""
        return self.ask(Question("device", text))


class Unattended(Operator):
    """Agrees to everything. It is only for virtual stages, which can reach nobody."""

    def ask(self, question: Question) -> bool:
        return True
