"""The pages of an open study. Loading them takes most of the app's start, so the window comes first."""

from collections.abc import Callable

from PyQt6.QtWidgets import QWidget

from benchlab.gui.bench_page import BenchPage
from benchlab.gui.desk import Desk
from benchlab.gui.game_page import GamePage
from benchlab.gui.results_page import ResultsPage
from benchlab.gui.review_page import ReviewPage
from benchlab.gui.run_page import RunPage
from benchlab.gui.study_page import StudyPage

PAGES: dict[str, Callable[[Desk], QWidget]] = {
    "Study": StudyPage,
    "Bench": BenchPage,
    "Run": RunPage,
    "Review": ReviewPage,
    "Results": ResultsPage,
    "Game": GamePage,
}
