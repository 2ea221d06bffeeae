"""The Study page: who is due with which lens, new subjects, and consent."""

from datetime import date

from pydantic import ValidationError
from PyQt6.QtCore import QUrl
from PyQt6.QtGui import QDesktopServices
from PyQt6.QtWidgets import QLineEdit, QWidget

from benchlab.errors import InputError
from benchlab.gui import theme
from benchlab.gui.desk import Desk
from benchlab.gui.widgets import button, card, cell, check_box, choices, column, label, panel, row, table
from benchlab.study import Study, Subject
from benchlab.study.subjects import parse_date

_FACTS = ("Subject", "Eye", "Consent")


class StudyPage(QWidget):
    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self.desk = desk
        self.next_text = label(role="title", wrap=True)
        self._next_hint = label(role="muted", wrap=True)
        self.next_button = button("", self._go_on, "primary")
        self.table = table()
        self.table.cellClicked.connect(self._choose)
        self.table.cellDoubleClicked.connect(lambda: desk.go_to_session(desk.subject_id, desk.lens_name))
        self._about = label(role="muted", wrap=True)
        self._reload = button("Read files again", lambda: desk.update(lambda study: Study.open(study.folder)))
        folder = QUrl.fromLocalFile(str(desk.study.folder))
        hint = (
            "Numbers give each subject's counterbalanced order. Double-click a cell to record that session."
        )
        sessions = column(
            card("", row((column(self.next_text, self._next_hint), 1), self.next_button)),
            (card("Sessions", (self.table, 1), label(hint, "muted", wrap=True)), 1),
        )
        files = card(
            "This study",
            self._about,
            row(button("Show folder", lambda: QDesktopServices.openUrl(folder)), self._reload),
        )
        self.setLayout(
            row((sessions, 1), panel(column(self._new_subject(), self._consent(), files, None), 310))
        )
        desk.changed.connect(self._refresh)

    def _new_subject(self) -> QWidget:
        self.id_field = QLineEdit()
        self.id_field.setPlaceholderText("a code, not a name")
        self.id_field.returnPressed.connect(self._add)
        self.eye_box, self.role_box = choices(("right", "left")), choices(("participant", "pilot", "phantom"))
        self.share_box = check_box("Eye images may be shared")
        form = column(
            row(label("Id"), self.id_field),
            row(label("Eye"), self.eye_box, label("Role"), (self.role_box, 1)),
        )
        return card("Add a subject", form, self.share_box, row(button("Add subject", self._add), None))

    def _consent(self) -> QWidget:
        self._consent_text = label(wrap=True)
        self.consent_field = QLineEdit(date.today().isoformat())
        self.consent_field.setAccessibleName("Date of consent")
        self._consent_button = button("Record consent", self._record_consent)
        return card("Consent", self._consent_text, row((self.consent_field, 1), self._consent_button))

    def _add(self) -> None:
        entered = {"eye": self.eye_box.currentText(), "role": self.role_box.currentText()}
        try:
            subject = Subject.model_validate(
                {"id": self.id_field.text().strip(), "share_images": self.share_box.isChecked(), **entered}
            )
        except ValidationError as error:
            raise InputError(f"The id {error.errors()[0]['msg'].removeprefix('Value error, ')}.") from None

        def added() -> None:
            self.id_field.clear()
            self.share_box.setChecked(False)
            if self.desk.doing is None:
                self.desk.select(subject.id, self.desk.study.lens_order(subject.id)[0])
            advice = " Record their consent before their first session." * (subject.role != "phantom")
            self.desk.news.tell(f"Added {subject.id}.{advice}", "success")

        self.desk.update(lambda study: study.add_subject(subject), added)

    def _record_consent(self) -> None:
        subject_id = self.desk.subject_id
        try:
            day = parse_date(self.consent_field.text().strip())
        except ValueError as error:
            raise InputError(f"The date of consent: {error}.") from None
        if day > date.today():
            raise InputError(
                f"The date of consent, {day}, is in the future. Enter the day on which it was given."
            )

        def record() -> None:
            self.desk.update(lambda study: study.set_consent(subject_id, day), self.desk.news.hide)

        if (earlier := self.desk.study.subject(subject_id).consent) in (None, day):
            record()
        else:
            text = f"{subject_id} consented on {earlier}. Replace that date with {day}?"
            self.desk.news.tell(text, "caution", {"Replace it": record, "Cancel": None})

    def _choose(self, row_index: int, column_index: int) -> None:
        desk = self.desk
        subject_id = desk.study.subjects[row_index].id
        if column_index >= len(_FACTS):
            desk.select(subject_id, list(desk.study.lenses)[column_index - len(_FACTS)])
        else:
            due = desk.schedule.next_session(subject_id)
            desk.select(*due if due and due[0] == subject_id else (subject_id, desk.lens_name))

    def _go_on(self) -> None:
        if due := self.desk.schedule.next_session(self.desk.subject_id):
            self.desk.go_to_session(*due)
        else:
            self.desk.page_wanted.emit("Results")

    def _refresh(self) -> None:
        desk, study = self.desk, self.desk.study
        standings = list(desk.schedule.standing.values())
        due = desk.schedule.next_session(desk.subject_id)
        done = "Every session is done" if study.subjects else "Add a subject to begin"
        self.next_text.setText("Next: {} with the {} lens".format(*due) if due else done)
        self._next_hint.setText(f"{standings.count('done')} of {len(standings)} sessions are done.")
        self.next_button.setText("Go to this session" if due else "See the results")
        self.next_button.setEnabled(desk.ready)
        self._reload.setEnabled(desk.doing is None)
        self._consent_button.setEnabled(bool(desk.subject_id))
        if subject := next((each for each in study.subjects if each.id == desk.subject_id), None):
            given = f"consented on {subject.consent}" if subject.consent else "has no consent on record"
            self._consent_text.setText(f"{subject.id} {given}.")
        self._about.setText(
            f"Rig: {study.rig.name}\nProtocol: {study.protocol.name}\n"
            f"About {study.protocol.duration_s(study.rig) / 60:.1f} min a session\n"
            "Change these in study.yaml."
        )
        self._fill_table(due)

    def _fill_table(self, due: tuple[str, str] | None) -> None:
        desk, study, colours = self.desk, self.desk.study, theme.colours()
        inks = {
            "done": colours.good,
            "due": colours.muted,
            "unfinished": colours.warning,
            "next": colours.accent,
        }
        self.table.setRowCount(len(study.subjects))
        self.table.setColumnCount(len(_FACTS) + len(study.lenses))
        self.table.setHorizontalHeaderLabels([*_FACTS, *study.lenses])
        orders: dict[str, list[str]] = {}
        for subject_id, lens in desk.schedule.standing:
            orders.setdefault(subject_id, []).append(lens)
        for row_index, subject in enumerate(study.subjects):
            name = subject.id if subject.role == "participant" else f"{subject.id} ({subject.role})"
            cells = [(name, colours.text), (subject.eye, colours.text)]
            if subject.consent or subject.role == "phantom":
                cells.append((str(subject.consent or "not needed"), colours.text))
            else:
                cells.append(("missing", colours.error))
            for lens in study.lenses:
                standing: str = desk.schedule.standing[subject.id, lens]
                standing = "next" if standing == "due" and (subject.id, lens) == due else standing
                cells.append(
                    (f"{orders[subject.id].index(lens) + 1} · {standing}", inks.get(standing, colours.error))
                )
            for column_index, (text, ink) in enumerate(cells):
                self.table.setItem(row_index, column_index, cell(text, ink))
            if subject.id == desk.subject_id and desk.lens_name in study.lenses:
                self.table.setCurrentCell(row_index, len(_FACTS) + list(study.lenses).index(desk.lens_name))
