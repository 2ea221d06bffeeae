"""Starting Qt. Where it cannot start it aborts the process, so the usual causes are found and named first."""

import ctypes
import os
import sys
from functools import cache
from typing import TYPE_CHECKING

from benchlab.errors import RunError

if TYPE_CHECKING:
    from PyQt6.QtWidgets import QApplication

# What the PyQt6 wheel links to but does not carry, with the Debian and Ubuntu package of each.
QT_LIBRARIES = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libdbus-1.so.3": "libdbus-1-3",
    "libfontconfig.so.1": "libfontconfig1",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libxkbcommon.so.0": "libxkbcommon0",
}
X11_LIBRARIES = {
    "libX11-xcb.so.1": "libx11-xcb1",
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-image.so.0": "libxcb-image0",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-randr.so.0": "libxcb-randr0",
    "libxcb-render-util.so.0": "libxcb-render-util0",
    "libxcb-shape.so.0": "libxcb-shape0",
    "libxcb-sync.so.1": "libxcb-sync1",
    "libxcb-xfixes.so.0": "libxcb-xfixes0",
    "libxcb-xkb.so.1": "libxcb-xkb1",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
}


def start_qt() -> "QApplication":
    """This process's Qt application, made if there is none. Call it before importing any Qt module."""
    platform = os.environ.get("QT_QPA_PLATFORM") or ("wayland" if "WAYLAND_DISPLAY" in os.environ else "xcb")
    if sys.platform == "linux":
        _require_libraries(QT_LIBRARIES | X11_LIBRARIES if platform == "xcb" else QT_LIBRARIES)
    from PyQt6.QtWidgets import QApplication

    if isinstance(running := QApplication.instance(), QApplication):
        return running
    if sys.platform != "linux" or platform != "xcb":
        return _application()
    xcb = ctypes.CDLL("libxcb.so.1")
    xcb.xcb_connect.restype = ctypes.c_void_p
    connection = ctypes.c_void_p(xcb.xcb_connect(None, None))
    try:
        if xcb.xcb_connection_has_error(connection):
            name = os.environ.get("DISPLAY") or "not set"
            raise RunError(
                f"There is no screen to open a window on (DISPLAY is {name}). "
                "Run this from a desktop session, or connect with 'ssh -X'."
            )
        return _application()
    finally:
        xcb.xcb_disconnect(connection)  # only now: an X server resets when its last client leaves


@cache
def _application() -> "QApplication":
    """Cached, because Qt ends with the last reference to it."""
    from PyQt6.QtWidgets import QApplication

    return QApplication(["benchlab"])


def _require_libraries(packages: dict[str, str]) -> None:
    missing = {}
    for library, package in packages.items():
        try:
            ctypes.CDLL(library)
        except OSError:
            missing[library] = package
    if missing:
        raise RunError(
            f"Qt needs system libraries that are missing: {', '.join(missing)}. "
            f"On Debian or Ubuntu, run: sudo apt install {' '.join(missing.values())}"
        )
