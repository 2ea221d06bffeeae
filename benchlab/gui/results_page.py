"""The Results page: building the report in the background, and its table and figures."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PyQt6.QtCore import QRectF, QSizeF, Qt, QUrl
from PyQt6.QtGui import QDesktopServices, QImage, QPainter, QPaintEvent
from PyQt6.QtWidgets import QStackedWidget, QWidget

from benchlab.batch import open_executor
from benchlab.errors import InputError, RunError
from benchlab.gui.desk import Desk
from benchlab.gui.widgets import button, card, cell, choices, column, label, progress_bar, refill, row, table
from benchlab.recording import SessionEntry

if TYPE_CHECKING:
    from benchlab.evaluation import Report

_TABLE = "Table by subject"


class FigureView(QWidget):
    """A picture, as large as fits."""

    def __init__(self) -> None:
        super().__init__()
        self.image = QImage()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        if self.image.isNull():
            return
        ratio = self.devicePixelRatioF()
        fitted = self.image.scaled(
            self.size() * ratio,
            Qt.AspectRatioMode.KeepAspectRatio,
            Qt.TransformationMode.SmoothTransformation,
        )
        place = QRectF()
        place.setSize(QSizeF(fitted.size()) / ratio)
        place.moveCenter(QRectF(self.rect()).center())
        with QPainter(self) as painter:
            painter.drawImage(place.toRect(), fitted)


class ResultsPage(QWidget):
    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self.desk = desk
        self.report: Report | None = None
        self._figures: dict[str, Path] = {}
        self._building = False
        self._reported: list[SessionEntry] = []
        self.build_button = button("Build report", self.build, "primary")
        self._open_button = button("Open in browser", self._open_report)
        self.status, self._progress = label(role="muted", wrap=True), progress_bar()
        self.view_box, self.method_box = choices([_TABLE]), choices(("refined", "network"))
        self.view_box.activated.connect(self._show)
        self.method_box.activated.connect(self._show)
        self._origin = label("Simulated results", "badge")
        self.table, self.figure = table(), FigureView()
        self._empty = label(
            "The table by subject and the figures show here once the report is built.", "muted"
        )
        self._empty.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._views = QStackedWidget()
        for view in (self._empty, self.table, self.figure):
            self._views.addWidget(view)
        top = card("", row(self.build_button, self._open_button, (self.status, 1)), self._progress)
        chooser = row(label("Show"), self.view_box, label("Method"), self.method_box, None, self._origin)
        self.setLayout(column(top, (card("", chooser, (self._views, 1)), 1)))
        desk.changed.connect(self._refresh)

    def build(self) -> None:
        desk, study = self.desk, self.desk.study
        if desk.recording:
            raise InputError("Build the report once the session has ended: it needs every core.")

        def progress(task: str, done: int, total: int) -> None:
            # A real camera does not wait for a computer whose cores are all busy.
            if desk.tasks.closing or (desk.recording and not study.rig.all_virtual):
                raise RunError("The report gave way to the session. Build it again afterwards.")
            desk.tasks.soon(lambda: self._show_progress(task, done, total))

        def work() -> "Report":
            from benchlab.evaluation import build_report

            with open_executor() as executor:
                return build_report(study, executor, progress)

        self._building = True
        desk.news.hide()
        desk.tasks.run(work, partial(self._take, desk.schedule.sessions), always=self._built)
        self._refresh()
        self._show_progress("Starting", 0, 0)

    def _show_progress(self, task: str, done: int, total: int) -> None:
        self.status.setText(f"{task}: {done} of {total}" if total else f"{task}…")
        self._progress.setMaximum(total)
        self._progress.setValue(done)

    def _built(self) -> None:
        self._building = False
        self._refresh()

    def _take(self, sessions: list[SessionEntry], report: "Report") -> None:
        self.report, self._reported = report, sessions
        self._figures = {f"Figure: {name.replace('_', ' ')}": path for name, path in report.figures.items()}
        refill(self.view_box, [_TABLE, *self._figures])
        if report.warnings:
            self.desk.news.tell("\n".join(report.warnings[:5]), "caution")
        self._show()

    def _open_report(self) -> None:
        if not QDesktopServices.openUrl(QUrl.fromLocalFile(str(path := self._html_path()))):
            raise RunError(f"No browser would open {path}. Open it yourself.")

    def _html_path(self) -> Path:
        return self.desk.study.reports_dir / "report.html"

    def _show(self) -> None:
        assert self.report
        if path := self._figures.get(self.view_box.currentText()):
            self.figure.image = QImage(str(path))
            self.figure.update()
        else:
            self._fill_table(self.report)
        self._views.setCurrentWidget(self.figure if path else self.table)
        self._refresh()

    def _fill_table(self, report: "Report") -> None:
        from benchlab.evaluation.outcomes import DATA_LOSS, GAZE, IOU, SLIP

        measures = (IOU, SLIP, *GAZE.values(), DATA_LOSS)
        rows = report.per_subject[report.per_subject["method"] == self.method_box.currentText()]
        titles = [
            "Subject",
            "Lens",
            "IoU frames",
            *(m.label.replace(" gaze", "\ngaze").replace(" MAE", "\nMAE") for m in measures),
        ]
        self.table.setColumnCount(len(titles))
        self.table.setHorizontalHeaderLabels(titles)
        self.table.setRowCount(len(rows))
        for row_index, found in enumerate(rows.to_dict("records")):
            cells = [found["subject"], found["lens"], str(found["iou_frames"])]
            for column_index, text in enumerate([*cells, *(m.format(found[m.column]) for m in measures)]):
                self.table.setItem(row_index, column_index, cell(text))

    def _refresh(self) -> None:
        sessions, report = self.desk.schedule.sessions, self.report
        self.build_button.setEnabled(bool(sessions) and not self._building)
        self._open_button.setEnabled(not self._building and self._html_path().is_file())
        self._progress.setVisible(self._building)
        self._origin.setVisible(bool(report and report.summary["simulated"]))
        self.view_box.setEnabled(report is not None)
        self.method_box.setEnabled(report is not None and self.view_box.currentText() == _TABLE)
        if self._building:
            return
        if report is None:
            hint = "Only what changed since the last report is worked out again."
            self.status.setText(
                f"Sessions recorded: {len(sessions)}. {hint}" if sessions else "Record a session first."
            )
        elif sessions != self._reported:
            self.status.setText("The sessions have changed since this report. Build it again.")
        else:
            self.status.setText(
                f"Subjects pooled: {report.summary['subjects']}. "
                f"Flags to review: {len(report.summary['flags'])}. "
                "The full report, with its statistics, is in the study's reports folder."
            )
