"""A terminal as the operator of a bench."""

import sys

import typer

from benchlab.acquisition import Operator, Question
from benchlab.acquisition.interrupts import prompt_interrupts


class ConsoleOperator(Operator):
    """Asks on standard error. Answers may be piped in, but an optional question needs a terminal."""

    def __init__(self, chair_empty: bool = False) -> None:
        self._chair_empty = chair_empty

    def ask(self, question: Question) -> bool:
        if question.kind == "chair-empty" and self._chair_empty:
            return True
        if question.optional and not sys.stdin.isatty():
            return False
        while True:
            # A slip of the Enter key must neither move a stage nor give up a session.
            typer.echo(f"{question.text} [{'y/N' if question.optional else 'y/n'}] ", err=True, nl=False)
            with prompt_interrupts():
                line = sys.stdin.readline()
            if not line:
                typer.echo(err=True)
                return super().ask(question)
            if (answer := line.strip().casefold()) in ("y", "yes", "n", "no") or (
                question.optional and not answer
            ):
                return answer.startswith("y")
