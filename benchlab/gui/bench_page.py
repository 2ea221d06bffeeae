"""The Bench page: instruments, live view, moves by hand, neutral, and the screen's checks."""

import math
from collections.abc import Callable
from functools import partial

from PyQt6.QtGui import QHideEvent, QShowEvent
from PyQt6.QtWidgets import QFormLayout, QGridLayout, QPushButton, QWidget

from benchlab.acquisition import direction_check_passed
from benchlab.acquisition.events import Event
from benchlab.errors import InputError
from benchlab.gui import theme
from benchlab.gui.desk import Desk, Job
from benchlab.gui.image_view import ImageView
from benchlab.gui.plots import Histogram
from benchlab.gui.widgets import (
    NumberField,
    button,
    card,
    check_box,
    column,
    label,
    panel,
    row,
    say,
    set_role,
)
from benchlab.study import CameraSettings
from benchlab.workflows.lens_exposure import keep_exposure
from benchlab.workflows.station import StagesSeen, Station
from benchlab.workflows.viewfinder import LiveFrame

_INSTRUMENTS = {"x": "X stage", "z": "Z stage", "camera": "Camera", "display": "Display"}
_JOGS = {"X left": (-1, 0), "X right": (1, 0), "Z nearer": (0, -1), "Z away": (0, 1)}
_PARK_TIP = "Clear the chair, for seating or a change of lens"
_CENTRED_MM = 0.5
_GUIDE_RADIUS_MM = 3.0


class BenchPage(QWidget):
    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self.desk = desk
        self._needs: dict[QPushButton, set[str]] = {}
        self._shown_settings: CameraSettings | None = None
        first = panel(column(self._instruments(), self._screen(), None), 250)
        last = panel(column(self._stages(), self._neutral(), None), 290)
        self.setLayout(row(first, (self._camera(), 1), last))
        desk.changed.connect(self._refresh)
        desk.heard.connect(self._hear)

    def showEvent(self, event: QShowEvent | None) -> None:
        self.desk.watched = True

    def hideEvent(self, event: QHideEvent | None) -> None:
        self.desk.watched = False

    def _action(self, text: str, needs: str, action: Callable[[], object], tip: str = "") -> QPushButton:
        """A button that works while the bench is idle and has the instruments named in `needs`."""
        widget = button(text, action, tip=tip)
        self._needs[widget] = set(needs.split())
        return widget

    def _instruments(self) -> QWidget:
        self.states = {name: label(wrap=True) for name in _INSTRUMENTS}
        form = QFormLayout()
        for name, title in _INSTRUMENTS.items():
            form.addRow(label(title), self.states[name])
        self._connect = button("Connect", self.desk.connect_bench)
        self._disconnect = button("Disconnect", lambda: self.desk.do("Disconnecting", Station.close))
        return card("1  Instruments", form, row(self._connect, self._disconnect))

    def _screen(self) -> QWidget:
        self._screen_text = label(role="muted", wrap=True)
        ruler = self._action("Check the size", "screen", self._check_ruler)
        corners = self._action("Check the corners", "screen", self._check_corners)
        return card("Subject's screen", self._screen_text, ruler, corners)

    def _camera(self) -> QWidget:
        self.view = ImageView()
        self.live_box = check_box("Live view")
        self.live_box.clicked.connect(self._switch_live_view)
        self.guide_text, self.light_text, self._kept_text = (label(wrap=True) for _ in range(3))
        self._histogram = Histogram()
        self.exposure_field, self.gain_field = NumberField("Exposure"), NumberField("Gain")
        settings = QGridLayout()
        settings.addWidget(label("Exposure (ms)"), 0, 0)
        settings.addWidget(self.exposure_field, 0, 1)
        settings.addWidget(self._action("Try", "camera", self._try_exposure), 0, 2)
        settings.addWidget(label("Gain (dB)"), 1, 0)
        settings.addWidget(self.gain_field, 1, 1)
        settings.addWidget(self._action("Keep for this lens", "camera", self._keep_exposure), 1, 2)
        return card(
            "",
            row(label("2  Camera", "heading"), None, self.live_box),
            (self.view, 1),
            self.guide_text,
            row((self._histogram, 1), settings),
            row((self.light_text, 1), (self._kept_text, 1)),
        )

    def _stages(self) -> QWidget:
        self.position_text = label(wrap=True)
        self.step_field = NumberField("Step", 0.5)
        jogs = QGridLayout()
        for index, (name, signs) in enumerate(_JOGS.items()):
            jogs.addWidget(self._action(name, "x z", partial(self._jog, *signs)), *divmod(index, 2))
        jogs.addWidget(label("Left and right are the subject's.", "muted"), 2, 0, 1, 2)
        home = self._action("Home…", "x z", lambda: self._move("Homing", Station.home))
        park = self._action("Park", "x z", lambda: self._move("Parking", Station.park), _PARK_TIP)
        away = self._action("Back away", "z", self._back_away, "Move only Z, away from the face")
        step = row(label("Step (mm)"), self.step_field, None)
        return card("3  Stages", self.position_text, step, jogs, row(away, park, home))

    def _neutral(self) -> QWidget:
        self.gap_field = NumberField("The gap to the face")
        self.neutral_text = label(wrap=True)
        enter = self._action("Allow jogs", "x z", self._enter_gap)
        here = self._action("Set neutral", "x z", self._set_neutral)
        go = self._action(
            "Go to neutral", "x z", lambda: self._move("Moving to neutral", Station.go_to_neutral)
        )
        onward = button("Continue to Run", lambda: self.desk.page_wanted.emit("Run"))
        gap = row(label("Gap to the face now (mm)"), None, self.gap_field)
        return card("4  Neutral", self.neutral_text, gap, row(enter, here), row(go, onward))

    def _switch_live_view(self, on: bool) -> None:
        self.desk.live_view = on
        self._refresh()

    def _back_away(self) -> None:
        self.gap_field.clear()
        self.desk.back_away()

    def _move(self, doing: str, job: Job) -> None:
        self.gap_field.clear()  # a gap holds only where it was measured
        self.desk.news.hide()
        self.desk.do(doing, job)

    def _jog(self, x_sign: int, z_sign: int) -> None:
        if (step_mm := self.step_field.value()) <= 0:
            raise InputError("The step must be above 0 mm. The buttons give the direction.")
        self._move("Moving", lambda station: station.jog(x_sign * step_mm, z_sign * step_mm))

    def _enter_gap(self) -> None:
        gap_mm, clearance_mm = self.gap_field.value(), self.desk.study.rig.safety.min_clearance_mm
        text = f"The gap is {gap_mm:g} mm. Jogs will keep at least {clearance_mm:g} mm from the face."
        self.desk.do("Reading the stages", lambda s: s.enter_gap(gap_mm), lambda _: self.desk.news.tell(text))

    def _set_neutral(self) -> None:
        gap_mm = self.gap_field.value()

        def tell(obstacles: list[str]) -> None:
            if obstacles:
                lines = ["Neutral is set, but a session cannot start from it.", *obstacles]
                self.desk.news.tell("\n".join(lines), "caution")
            else:
                self.desk.news.hide()

        self.desk.do("Setting neutral", lambda station: station.set_neutral(gap_mm), tell)

    def _typed_settings(self) -> CameraSettings:
        assert self.desk.station
        if (exposure_ms := self.exposure_field.value()) <= 0:
            raise InputError("The exposure must be above 0 ms.")
        gain_db = self.gain_field.value() if self.gain_field.text().strip() else None
        return self.desk.station.settings.replace(exposure_ms=exposure_ms, gain_db=gain_db)

    def _try_exposure(self) -> None:
        settings = self._typed_settings()
        self.desk.do("Setting the camera", lambda station: station.configure(settings))

    def _keep_exposure(self) -> None:
        desk, settings, lens = self.desk, self._typed_settings(), self.desk.lens_name

        def save(_: None) -> None:
            desk.update(lambda study: keep_exposure(study, lens, settings.exposure_ms, settings.gain_db))

        def keep() -> None:  # tried first, so that what the camera refuses is never saved
            desk.do("Setting the camera", lambda station: station.configure(settings), save)

        if direction_check_passed(desk.study):
            text = "This changes the rig file, so the direction check must be run again, with an empty chair."
            desk.news.tell(text, "caution", {"Keep it": keep, "Cancel": None})
        else:
            keep()

    def _check_ruler(self) -> None:
        path = self.desk.study.rig_path
        advice = f"Measure the lit area of the screen, and enter it as display.size_mm in {path}."
        self._check_screen(Station.check_ruler, "The screen's size is confirmed.", advice)

    def _check_corners(self) -> None:
        advice = "Move the screen, or narrow the protocol's targets, and check again."
        self._check_screen(Station.check_corners, "The camera hides no corner target.", advice)

    def _check_screen(self, check: Job, good: str, advice: str) -> None:
        def tell(passed: bool) -> None:
            self.desk.news.tell(good if passed else advice, "success" if passed else "caution")

        self.desk.do("Checking the screen", check, tell)

    def _hear(self, event: Event) -> None:
        if isinstance(event, StagesSeen) and self.desk.connected:
            lines = []
            for index, (axis, status) in enumerate(event.statuses.items()):
                offset = f", {event.offset_mm[index]:+z.2f} from neutral" if event.offset_mm else ""
                place = f"{status.position_mm:.2f} mm{offset}" if status.homed else "not homed"
                lines.append(f"{axis.upper()}  {place}")
            self.position_text.setText("\n".join(lines))
        elif isinstance(event, LiveFrame) and self.desk.connected and self.desk.live_view:
            self._show_frame(event)

    def _show_frame(self, frame: LiveFrame) -> None:
        self.view.show_image(frame.image, frame.full_scale)
        self.view.show_ellipse(theme.PREDICTED, frame.pupil)
        self.view.show_guide(frame.centre_px, _GUIDE_RADIUS_MM * frame.px_per_mm)
        self._histogram.show_image(frame.image, frame.full_scale)
        if frame.saturated:
            say(self.light_text, f"{frame.saturated_share:.0%} is saturated: lower the exposure.", "error")
        else:
            say(self.light_text, "No saturation.", "muted")
        x_mm, y_mm = frame.off_centre_mm
        if frame.problem:
            say(self.guide_text, f"No pupil can be predicted. {frame.problem}", "warning")
        elif frame.pupil is None:
            say(self.guide_text, "No pupil in view.", "muted")
        elif math.hypot(x_mm, y_mm) < _CENTRED_MM:
            say(self.guide_text, "The pupil is centred in the cross.", "good")
        else:
            across, height = "right" if x_mm > 0 else "left", "lower" if y_mm > 0 else "raise"
            say(
                self.guide_text,
                f"To centre: X {across} {abs(x_mm):.1f} mm, {height} the head {abs(y_mm):.1f} mm.",
            )

    def _refresh(self) -> None:
        desk, station = self.desk, self.desk.station
        identities, failures = (station.identities, station.failures) if station else ({}, {})
        for name, widget in self.states.items():
            if name in failures:
                say(widget, "● fault", "error")
            elif known := identities.get(name):
                say(widget, f"● {known.get('driver', 'connected')} {known.get('serial') or ''}", "good")
            else:
                say(widget, "○ not connected", "muted")
        usable = {*identities, *(["screen"] if station and station.screen else [])}
        for action, needed in self._needs.items():
            action.setEnabled(desk.ready and needed <= usable)
        self._connect.setEnabled(desk.ready)
        self._disconnect.setEnabled(desk.ready and bool(identities or failures))
        set_role(self._connect, "" if desk.connected and not failures else "primary")
        self.live_box.setChecked(desk.live_view)
        lent = bool(station and station.lent)
        if "camera" in failures:
            self._show_no_frame("The camera has a fault")
        elif "camera" not in identities:
            self._show_no_frame("Press Connect to see the camera")
        elif lent or not desk.live_view:
            self._show_no_frame("The session or game has the camera" if lent else "Live view is off")
        if lent or not identities.keys() & {"x", "z"}:
            self.position_text.setText("X  –\nZ  –")
        display = desk.study.rig.display
        where = (
            "Seen only by the virtual subject"
            if display.driver == "virtual"
            else f"Monitor {display.monitor}"
        )
        self._screen_text.setText(
            "{}: {:g} × {:g} mm, {:g} mm from the eye.".format(where, *display.size_mm, display.distance_mm)
        )
        self._show_settings(station.settings if station else None)
        if not (station and station.identities):
            say(self.neutral_text, "Each subject has their own, for each lens.", "muted")
        elif neutral := station.neutral:
            when = f"Set on {neutral.set_at[:16]}" if neutral.set_at else "The virtual rig's own"
            say(self.neutral_text, f"{when}, with a gap of {neutral.gap_mm:g} mm.", "good")
        else:
            steps = (
                "Not set. Measure the gap to allow jogs, centre the pupil, measure again, and set neutral."
            )
            say(self.neutral_text, steps, "warning")

    def _show_no_frame(self, reason: str) -> None:
        self.view.empty_text = reason
        self.view.show_image(None)
        self._histogram.show_image(None)
        self.light_text.clear()
        say(self.guide_text, "At neutral, looking straight ahead, the pupil belongs in the cross.", "muted")

    def _show_settings(self, held: CameraSettings | None) -> None:
        kept = self.desk.study.rig.camera_settings(self.desk.lens_name)
        held = held or kept
        if held != self._shown_settings:
            self._shown_settings = held
            self.exposure_field.set_value(held.exposure_ms)
            self.gain_field.set_value(held.gain_db)
        pairs = (held.exposure_ms, kept.exposure_ms), (held.gain_db, kept.gain_db)
        # A camera rounds what it is given.
        tried = any(
            a is not None and b is not None and not math.isclose(a, b, rel_tol=0.02, abs_tol=0.01)
            for a, b in pairs
        )
        say(self._kept_text, "Not kept: sessions use the rig file's." if tried else "", "warning")
