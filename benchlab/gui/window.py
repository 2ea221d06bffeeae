"""The main window: its pages, Stop, and the banners. It opens before anything heavy loads."""

import traceback
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from PyQt6.QtCore import QSettings, Qt
from PyQt6.QtGui import QCloseEvent
from PyQt6.QtWidgets import (
    QButtonGroup,
    QFileDialog,
    QFrame,
    QScrollArea,
    QSizePolicy,
    QStackedWidget,
    QWidget,
)

from benchlab.errors import BenchlabError, InputError
from benchlab.gui import theme
from benchlab.gui.banner import Banner
from benchlab.gui.escape import EscapeWatch
from benchlab.gui.tasks import Tasks
from benchlab.gui.widgets import button, card, choices, column, label, panel, refill, row

if TYPE_CHECKING:
    from benchlab.gui.desk import Desk
    from benchlab.study import Study
    from benchlab.workflows.schedule import Schedule

_PAGE_TIPS = {
    "Study": "Subjects, consent, and what is due",
    "Bench": "Connect, align and set neutral",
    "Run": "Record a session",
    "Review": "Look through a session and label pupils",
    "Results": "Build and read the report",
    "Game": "Whack-a-mole by gaze",
}
_AT_THE_BENCH = ("Bench", "Run", "Game")


class MainWindow(QWidget):
    """`settings` remembers the last study and the theme."""

    def __init__(self, settings: QSettings) -> None:
        super().__init__()
        self.settings = settings
        self.desk: Desk | None = None
        self.pages: dict[str, QWidget] = {}
        self.tasks = Tasks()
        self.tasks.failed.connect(self.show_error)
        self.tasks.idle.connect(self._close_if_asked)
        self.news, self.questions = Banner(), Banner()
        self._stack = QStackedWidget()
        self._stack.addWidget(self._welcome())
        # Below the page, so that no message slides another jog button under the pointer.
        body = column(self._header(), (self._stack, 1), self.news, self.questions)
        body.setContentsMargins(16, 12, 16, 14)
        body.setSpacing(10)
        layout = row(self._sidebar(), (body, 1))
        layout.setSpacing(0)
        self.setLayout(layout)
        self.setWindowTitle("benchlab")
        self.resize(1340, 700)
        self.set_dark(settings.value("dark", theme.system_is_dark(), bool))
        self._refresh()
        EscapeWatch(self).pressed.connect(self.stop)
        self.setFocus()

    def open_study(
        self, folder: Path, create: bool = False, then: Callable[[], object] = lambda: None
    ) -> None:
        """Open a study, or make one on the virtual rig, in the background."""
        self._require_idle()

        def read() -> tuple["Study", "Schedule"]:
            from benchlab.study import Study
            from benchlab.workflows.schedule import Schedule

            study = Study.create(folder) if create else Study.open(folder)
            for module in ("game", "labelling", "live"):  # or the window's thread would load them
                import_module(f"benchlab.workflows.{module}")
            return study, Schedule.read(study)

        def show(found: tuple["Study", "Schedule"]) -> None:
            self._take_study(*found)
            then()

        self.news.tell(f"Opening {folder}…")
        self.tasks.run(read, show, always=self.news.hide)

    def show_page(self, name: str) -> None:
        self._page_buttons[name].setChecked(True)
        if name in self.pages:
            self._stack.setCurrentIndex(1 + list(self.pages).index(name))
        self._refresh()

    def stop(self) -> None:
        if self.desk:
            self.desk.stop()

    def show_error(self, error: BaseException) -> None:
        """Say what went wrong, in the window. The app carries on."""
        self.tasks.closing = False
        if isinstance(error, BenchlabError):
            text = str(error)
        elif isinstance(error, OSError):
            text = f"{error}. Check that the folder can be written, and that the disk has room."
        else:
            text = (
                f"benchlab met a fault of its own: {error!r}. What was recorded is safe. Try again; if it "
                "comes back, report it with the details printed in the terminal."
            )
            traceback.print_exception(error)
        self.news.tell(text, "fault")

    def set_dark(self, dark: bool) -> None:
        theme.apply_theme(self, dark)
        self._theme_button.setText("Light theme" if dark else "Dark theme")

    def stop_and_close(self) -> None:
        self.stop()
        self.tasks.closing = True
        self.close()

    def closeEvent(self, event: QCloseEvent | None) -> None:
        assert event
        if (desk := self.desk) and desk.doing and not self.tasks.closing:
            if desk.recording or not desk.study.rig.all_virtual:
                event.ignore()
                text = (
                    f"{desk.doing} is under way. Closing halts the stages, and keeps everything "
                    "recorded so far."
                )
                self.news.tell(text, "caution", {"Stop and close": self.stop_and_close, "Keep working": None})
                return
            desk.stop()
        self.tasks.closing = True
        if self.tasks.pending:
            event.ignore()
            self.tasks.soon(self._tell_closing)
        elif self.desk:
            self.desk.shut_down()

    def _tell_closing(self) -> None:
        if self.tasks.closing:  # a fault may have called it off, and must stay on show
            self.news.tell("Closing, once the work in hand is saved…")

    def _close_if_asked(self) -> None:
        if self.tasks.closing:
            self.close()

    def _header(self) -> QWidget:
        self._title = label(role="title")
        self._badge = label("Simulated bench", "badge")
        self._doing = label(role="muted")
        self._doing.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.subject_box, self.lens_box = choices(), choices()
        for box in (self.subject_box, self.lens_box):
            box.activated.connect(self._select)
        self._chooser = panel(row(label("Subject"), self.subject_box, label("Lens"), self.lens_box))
        self.stop_button = button("Stop  (Esc)", lambda: None, "stop", "Halt both stages now")
        self.stop_button.pressed.connect(self.stop)  # not on release, which comes a tenth of a second later
        self.stop_button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        header = row(self._title, self._badge, (self._doing, 1), self._chooser, self.stop_button)
        header.setSpacing(14)
        header.setAlignment(self._badge, Qt.AlignmentFlag.AlignVCenter)
        return panel(header)

    def _sidebar(self) -> QFrame:
        self._page_buttons = {
            name: button(name, partial(self.show_page, name), "page", tip) for name, tip in _PAGE_TIPS.items()
        }
        group = QButtonGroup(self)
        for each in self._page_buttons.values():
            each.setCheckable(True)
            group.addButton(each)
        self._page_buttons["Study"].setChecked(True)
        self._study_buttons = (
            button("New study…", partial(self._choose_study, True), "page"),
            button("Open study…", partial(self._choose_study, False), "page"),
        )
        self._theme_button = button("", self._switch_theme, "page")
        name = label("benchlab", "title")
        name.setContentsMargins(8, 6, 0, 12)
        layout = column(name, *self._page_buttons.values(), None, *self._study_buttons, self._theme_button)
        layout.setContentsMargins(8, 12, 8, 12)
        layout.setSpacing(2)
        sidebar = QFrame()
        sidebar.setProperty("role", "sidebar")
        sidebar.setMinimumWidth(140)
        sidebar.setLayout(layout)
        return sidebar

    def _welcome(self) -> QWidget:
        actions = [
            button("New study…", partial(self._choose_study, True), "primary"),
            button("Open study…", partial(self._choose_study, False)),
        ]
        if (last := Path(self.settings.value("study", "", str))).is_absolute():
            actions.append(button(f"Reopen {last.name[:30]}", partial(self.open_study, last)))
        about = (
            "A study is one folder that holds its subjects, recordings and reports.\n\n"
            "A new study starts on the virtual bench with three example subjects, so you can record a "
            "session and build a report with no hardware."
        )
        welcome = card("", label("Welcome", "title"), label(about, wrap=True), label(), row(*actions, None))
        welcome.setFixedWidth(560)
        return panel(column(None, row(None, welcome, None), None, None))

    def _choose_study(self, create: bool) -> None:
        self._require_idle()
        title = "Choose or make an empty folder for the new study" if create else "Choose a study's folder"
        start = Path(self.settings.value("study", "", str)).parent
        if folder := QFileDialog.getExistingDirectory(self, title, str(start)):
            self.open_study(Path(folder), create)

    def _require_idle(self) -> None:
        # A file dialog also takes Escape for itself, so none may open while a stage could move.
        if self.tasks.pending:
            raise InputError("benchlab is still busy with this study. Wait for it to finish.")

    def _take_study(self, study: "Study", schedule: "Schedule") -> None:
        from benchlab.gui.desk import Desk
        from benchlab.gui.pages import PAGES

        if self.desk:
            self._require_idle()
            self.desk.shut_down()
        while (old := self._stack.widget(1)) is not None:
            self._stack.removeWidget(old)
            old.deleteLater()
        self.desk = desk = Desk(study, schedule, self.tasks, self.news, self.questions)
        for name, page in PAGES.items():
            self.pages[name] = page(desk)
            scroller = QScrollArea()  # a small screen scrolls the page, and never loses Stop
            scroller.setWidgetResizable(True)
            scroller.setWidget(self.pages[name])
            self._stack.addWidget(scroller)
        desk.changed.connect(self._refresh)
        desk.page_wanted.connect(self.show_page)
        self.settings.setValue("study", str(study.folder))
        self.setWindowTitle(f"{study.folder.name} – benchlab")
        self.show_page("Study")
        desk.changed.emit()
        if schedule.recovered:
            lines = [
                e.problem or f"Recovered {e.frames} frames into {e.path.name}." for e in schedule.recovered
            ]
            self.news.tell("\n".join(lines), "caution")

    def _select(self) -> None:
        assert self.desk
        self.desk.select(self.subject_box.currentText(), self.lens_box.currentText())

    def _switch_theme(self) -> None:
        dark = theme.colours() is not theme.DARK
        self.settings.setValue("dark", dark)
        self.set_dark(dark)
        if self.desk:
            self.desk.changed.emit()

    def _refresh(self) -> None:
        desk = self.desk
        page = next(name for name, each in self._page_buttons.items() if each.isChecked())
        self._title.setText(page if desk else "")
        self._badge.setVisible(bool(desk and desk.study.rig.simulated))
        self._doing.setText(f"{desk.doing}…" if desk and desk.doing else "")
        self._chooser.setVisible(page in _AT_THE_BENCH)
        for each in self._page_buttons.values():
            each.setEnabled(desk is not None)
        for each in self._study_buttons:
            each.setEnabled(not (desk and desk.doing))
        if desk:
            self._chooser.setEnabled(desk.ready)
            refill(self.subject_box, (subject.id for subject in desk.study.subjects), desk.subject_id)
            refill(self.lens_box, desk.study.lenses, desk.lens_name)
