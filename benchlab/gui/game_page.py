"""The Game page: whack-a-mole's controls and score, and a copy of the subject's screen."""

from PyQt6.QtWidgets import QFormLayout, QWidget

from benchlab.acquisition.events import Event
from benchlab.devices.qt_window import choose_monitor, fill_monitor
from benchlab.gui.desk import IDLE_PACE, Desk
from benchlab.gui.game_view import GameView
from benchlab.gui.widgets import NumberField, button, card, check_box, column, label, panel, row
from benchlab.workflows.game import (
    MOVE_AFTER_S,
    PERIODS,
    Calibration,
    Game,
    GameCalibrating,
    GameFrame,
    Score,
)
from benchlab.workflows.station import Station

_ABOUT = (
    "Gaze alone moves the mallet: rest it on a mole to hit it. "
    "Partway through, the stages move the camera, with no new calibration."
)


class GamePage(QWidget):
    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self.desk = desk
        self.game: Game | None = None
        self.last_calibration: Calibration | None = None
        self._playing = False
        self.view, self.subject_view = GameView(), GameView()
        self.subject_view.stop_requested.connect(desk.stop)
        self.play_button = button("Play", self.play, "primary")
        self.end_button = button("End game", self._end)
        self.borrow_box = check_box("", "Skip the calibration, and play on the last one")
        self.move_field = NumberField("The time before the move", MOVE_AFTER_S)
        self.status = label("Not playing.", "muted", wrap=True)
        self.tallies = {period: label("–", "heading") for period in PERIODS}
        form = QFormLayout()
        for period, tally in self.tallies.items():
            form.addRow(label(f"{period.title()} the move"), tally)
        controls = card(
            "Whack-a-mole",
            label(_ABOUT, "muted", wrap=True),
            row(label("Move after (s)"), None, self.move_field),
            self.borrow_box,
            row(self.play_button, self.end_button),
        )
        self.setLayout(
            row((card("", self.view), 1), panel(column(controls, card("Hits", form, self.status), None), 270))
        )
        desk.changed.connect(self._refresh)
        desk.heard.connect(self._hear)

    def play(self) -> None:
        desk, move_after_s = self.desk, self.move_field.value()
        borrowed = self.last_calibration if self.borrow_box.isChecked() else None
        if not desk.is_seated():
            return

        def work(station: Station) -> Score:
            try:
                desk.prepare(station, IDLE_PACE)
                self.game = Game(station, borrowed, move_after_s)
                desk.tasks.soon(desk.changed.emit)
                return self.game.run()
            finally:
                desk.tasks.soon(self._ended)

        self.game = None
        desk.do("Playing", work)
        desk.news.hide()
        self._playing = True
        self.status.setText("Getting ready…")
        for tally in self.tallies.values():
            tally.setText("–")
        for view in (self.view, self.subject_view):
            view.display, view.simulated = desk.study.rig.display, desk.study.rig.simulated
            view.eye = desk.study.subject(desk.subject_id).eye
            view.present(None)

    def _end(self) -> None:
        assert self.game
        self.game.end()
        self.desk.operator.withdraw()

    def _ended(self) -> None:
        self._playing = False
        self.subject_view.hide()
        game = self.game
        self.last_calibration = (game and game.calibration) or self.last_calibration
        logged = game and game.log_path and game.log_path.relative_to(self.desk.study.folder)
        self.status.setText(f"Game over. Each mole is logged in {logged}." if logged else "Not playing.")
        self.view.present(None)

    def _hear(self, event: Event) -> None:
        if isinstance(event, GameCalibrating) and self._playing:
            self.view.present(event)
            self.status.setText(f"Calibrating: target {event.done} of {event.total}.")
        elif isinstance(event, GameFrame) and self._playing:
            if not isinstance(self.view.shown, GameFrame):
                self._begin_play()
            self.subject_view.present(event)
            self.view.present(event)
            for period, moles in event.score.moles.items():
                self.tallies[period].setText(f"{event.score.hits[period]} of {moles}")

    def _begin_play(self) -> None:
        desk = self.desk
        assert desk.station and self.game and self.game.calibration
        calibration = self.game.calibration
        error = f"{calibration.error_deg:.2f}° of error{' (simulated)' * desk.study.rig.simulated}"
        own = calibration.subject_id == desk.subject_id
        whose = (
            f"their own calibration, with {error}" if own else f"the calibration of {calibration.subject_id}"
        )
        self.status.setText(f"{desk.subject_id} plays on {whose}.")
        if desk.station.screen:
            fill_monitor(self.subject_view, choose_monitor(desk.study.rig.display.monitor))

    def _refresh(self) -> None:
        idle, last = self.desk.ready, self.last_calibration
        self.play_button.setEnabled(idle)
        self.end_button.setEnabled(self._playing and self.game is not None)
        self.move_field.setEnabled(idle)
        self.borrow_box.setEnabled(idle and last is not None)
        name = last.subject_id if last else "the last player"
        self.borrow_box.setText(f"Use {name}'s calibration".replace("&", "&&"))
