"""Camera settings as GenICam nodes. Any node may be absent or read-only, and any write may not take."""

from typing import Any, get_args

from genicam import genapi

from benchlab.devices.interfaces import DeviceError
from benchlab.errors import InputError
from benchlab.study.rig import CameraSettings, PixelFormat, Roi

# Whatever would change the image behind our back, or make it non-linear.
_PLAIN = {
    "ExposureAuto": "Off",
    "GainAuto": "Off",
    "BlackLevelAuto": "Off",
    "BalanceWhiteAuto": "Off",
    "Gamma": 1.0,
    "LUTEnable": False,
    "ExposureMode": "Timed",
    "AcquisitionMode": "Continuous",
    "DecimationHorizontal": 1,
    "DecimationVertical": 1,
}
_ALSO_RECORDED = (*_PLAIN, "BlackLevel", "GainRaw", "AcquisitionFrameRate", "DeviceFirmwareVersion")
_EXPOSURE_NODES = ("ExposureTime", "ExposureTimeAbs")
_EXPOSURE_STEP_MS = 0.03  # sensors round to a line's time
_GAIN_STEP_DB = 0.5


class Nodes:
    """A camera's node map. Its stream must be stopped while `apply` runs."""

    def __init__(self, node_map: Any) -> None:
        self._map = node_map

    def apply(self, settings: CameraSettings, frame_rate_hz: float | None) -> None:
        """Write the settings, in the order in which each bounds the next."""
        for name, value in _PLAIN.items():
            self._offer(name, value)
        self._require("PixelFormat", settings.pixel_format, "pixel_format (Mono8, 10, 12 or 16)")
        for name in ("BinningHorizontal", "BinningVertical"):  # one may just follow the other
            self._offer(name, settings.binning)
        for name in ("BinningHorizontal", "BinningVertical"):
            self._require(name, settings.binning, "binning", absent=1)
        self._require("ReverseX", settings.flip_x, "flip_x", absent=False)
        self._require("ReverseY", settings.flip_y, "flip_y", absent=False)
        self._set_roi(settings.roi)
        self._offer("AcquisitionFrameRateEnable", False)  # an old rate would cap the exposure
        if settings.exposure_ms is not None:
            self._set_exposure(settings.exposure_ms)
        if settings.gain_db is not None and (settings.gain_db != 0 or self._node("Gain")):
            self._offer("GainSelector", "All")
            self._set_number("Gain", settings.gain_db, "gain_db", _GAIN_STEP_DB)
        self._set_trigger(settings.trigger == "software")
        if settings.trigger == "continuous" and frame_rate_hz is not None:
            self._offer("AcquisitionFrameRateEnable", True)
            if rate := self._node("AcquisitionFrameRate"):
                self._offer("AcquisitionFrameRate", min(max(frame_rate_hz, rate.min), rate.max))

    def read(self) -> CameraSettings:
        """What the camera holds. A pixel format that benchlab does not read is given as Mono8."""
        exposure_us = self.get(self._exposure_name())
        pixel_format = self.get("PixelFormat")
        triggered = (self.get("TriggerMode"), self.get("TriggerSource")) == ("On", "Software")
        corner = {"x": self.get("OffsetX", 0), "y": self.get("OffsetY", 0)}
        return CameraSettings(
            exposure_ms=exposure_us / 1000 if exposure_us else None,
            gain_db=self.get("Gain"),
            roi=Roi(**corner, width=self.get("Width"), height=self.get("Height")),
            binning=self.get("BinningHorizontal", 1),
            flip_x=self.get("ReverseX", False),
            flip_y=self.get("ReverseY", False),
            pixel_format=pixel_format if pixel_format in get_args(PixelFormat) else "Mono8",
            trigger="software" if triggered else "continuous",
        )

    def read_others(self) -> dict[str, Any]:
        """Further values that shape the image, for the record."""
        return {name: value for name in _ALSO_RECORDED if (value := self.get(name)) is not None}

    def get(self, name: str, absent: Any = None) -> Any:
        node = self._node(name)
        return absent if node is None else node.value

    def trigger(self) -> None:
        self._map.TriggerSoftware.execute()

    def _node(self, name: str) -> Any:
        try:
            node = self._map.get_node(name)
        except genapi.LogicalErrorException:
            return None
        return node if genapi.is_readable(node.node.get_access_mode()) else None

    def _offer(self, name: str, value: Any) -> None:
        """Write the value if the camera has the node and would take it."""
        node = self._node(name)
        if node is None or not genapi.is_writable(node.node.get_access_mode()):
            return
        if isinstance(node, genapi.IEnumeration):
            allowed = value in node.symbolics
        elif isinstance(node, genapi.IInteger):
            value = round(value)
            allowed = node.min <= value <= node.max and (value - node.min) % node.inc == 0
        else:
            allowed = isinstance(node, genapi.IBoolean) or node.min <= value <= node.max
        if allowed:
            node.set_value(value)

    def _require(self, name: str, value: Any, field: str, absent: Any = None) -> None:
        self._offer(name, value)
        if (held := self.get(name, absent)) != value:
            raise InputError(
                f"The camera did not take {name} = {value}: {self._choices(name)}"
                f"{'' if held is None else f', and it holds {held}'}. "
                f"Change {field} in the camera's settings."
            )

    def _choices(self, name: str) -> str:
        node = self._node(name)
        if node is None:
            return "it has no such setting"
        if isinstance(node, genapi.IEnumeration):
            return f"it offers {', '.join(node.symbolics)}"
        if isinstance(node, genapi.IInteger):
            return f"it takes {node.min} to {node.max} in steps of {node.inc}"
        return "the setting is fixed"

    def _set_roi(self, roi: Roi | None) -> None:
        for offset_name, size_name, offset, size in (
            ("OffsetX", "Width", roi.x if roi else 0, roi and roi.width),
            ("OffsetY", "Height", roi.y if roi else 0, roi and roi.height),
        ):
            self._offer(offset_name, 0)
            if size is None:
                node = self._node(size_name)
                self._offer(size_name, node.max - (node.max - node.min) % node.inc)
            else:
                self._require(size_name, size, "roi")
            self._require(offset_name, offset, "roi", absent=0)

    def _exposure_name(self) -> str:
        return next((name for name in _EXPOSURE_NODES if self._node(name)), _EXPOSURE_NODES[0])

    def _set_exposure(self, exposure_ms: float) -> None:
        step_ms = max(_EXPOSURE_STEP_MS, 0.02 * exposure_ms)
        self._set_number(self._exposure_name(), exposure_ms, "exposure_ms", step_ms, node_units=1000)

    def _set_number(self, name: str, value: float, field: str, step: float, node_units: float = 1) -> None:
        node = self._node(name)
        if node is None:
            raise InputError(
                f"The camera has no {name} setting. Set {field} to null in the camera's settings."
            )
        low, high = node.min / node_units, node.max / node_units
        if not low - step <= value <= high + step:
            raise InputError(f"The camera cannot take {field} = {value:g}. Use {low:g} to {high:g}.")
        self._offer(name, min(max(value * node_units, node.min), node.max))
        if abs((held := node.value / node_units) - value) > step:
            raise DeviceError(
                f"The camera holds {field} = {held:g} after being set to {value:g}. "
                "Restore its factory settings in the maker's viewer, or ask for the value that it holds."
            )

    def _set_trigger(self, software: bool) -> None:
        self._offer("TriggerSelector", "FrameStart")
        if software:
            self._require("TriggerSource", "Software", "trigger to continuous")
        self._require("TriggerMode", "On" if software else "Off", "trigger", absent="Off")
