"""A report's table, and its CSV and LaTeX forms. In both, users' text stays text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from benchlab.study.table import as_cell

_LATEX = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # After the \\ that ends a row, these would be read as its arguments.
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "−": "$-$",
        "–": "--",
        "°": r"\textdegree{}",
        "²": r"\textsuperscript{2}",
        "±": r"$\pm$",
        "×": r"$\times$",
        "÷": r"$\div$",
        "†": r"\dag{}",
        "\n": " ",
        "\r": " ",
    }
)


class Cell(NamedTuple):
    """A value, with small print such as its interval."""

    text: str
    note: str = ""
    strong: bool = False


@dataclass(frozen=True)
class Table:
    """`rows` are rounded for reading; `data` has the same facts at full precision, for the CSV file."""

    name: str
    caption: str
    header: Sequence[str]
    rows: list[list[Cell]]
    data: pd.DataFrame
    text_columns: int = 1  # this many columns are aligned left, and the rest right

    def to_latex(self) -> str:
        """A `table*` environment. It needs the booktabs and adjustbox packages."""
        alignment = "l" * self.text_columns + "r" * (len(self.header) - self.text_columns)
        lines = [
            r"% \usepackage{booktabs,adjustbox}",
            r"\begin{table*}",
            r"\centering",
            rf"\caption{{{self.caption.translate(_LATEX)}}}",
            rf"\label{{tab:{self.name.replace('_', '-')}}}",
            r"\begin{adjustbox}{max width=\textwidth}",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            _latex_row([Cell(title) for title in self.header]),
            r"\midrule",
            *map(_latex_row, self.rows),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{adjustbox}",
            r"\end{table*}",
        ]
        return "\n".join(lines) + "\n"


def _latex_row(cells: Sequence[Cell]) -> str:
    def latex(cell: Cell) -> str:
        text, note = cell.text.translate(_LATEX), cell.note.translate(_LATEX)
        text = rf"\textbf{{{text}}}" if cell.strong else text
        return rf"{text} {{\scriptsize {note}}}" if note else text

    return " & ".join(map(latex, cells)) + r" \\"


def to_csv(data: pd.DataFrame, *, header: bool = True, digits: int = 10) -> str:
    """CSV text. A spreadsheet would run text that starts like a formula, so an apostrophe goes before it."""
    guarded = {
        str(name): column.map(as_cell, na_action="ignore")
        for name, column in data.items()
        if pd.api.types.infer_dtype(column) == "string"
    }
    return data.assign(**guarded).to_csv(
        index=False, header=header, float_format=f"%.{digits}g", lineterminator="\n"
    )
