"""A private X server, whose pixels can be read and whose keys can be pressed."""

import ctypes
import os
import shutil
import struct
import subprocess
from contextlib import contextmanager
from ctypes.util import find_library

import numpy as np
import pytest


class XServer:
    def __init__(self, name, framebuffer):
        self.name, self._framebuffer = name, framebuffer
        self.environment = {"DISPLAY": name, "QT_QPA_PLATFORM": "xcb"}

    def pixels(self):
        """The screen's green channel, (H, W), from the server's XWD file."""
        data = self._framebuffer.read_bytes()
        header = struct.unpack_from(">25I", data)
        start, width, height, row_bytes = header[0] + 12 * header[19], header[4], header[5], header[12]
        return np.frombuffer(data, np.uint8, height * row_bytes, start).reshape(height, -1, 4)[:, :width, 1]

    def press_escape(self):
        """With no window manager, keys go to the window under the pointer, which is mid-screen."""
        x11, xtest = ctypes.CDLL("libX11.so.6"), ctypes.CDLL("libXtst.so.6")
        x11.XOpenDisplay.restype = ctypes.c_void_p
        display = ctypes.c_void_p(x11.XOpenDisplay(self.name.encode()))
        key = x11.XKeysymToKeycode(display, ctypes.c_ulong(0xFF1B)) & 0xFF
        for down in (1, 0):
            xtest.XTestFakeKeyEvent(display, key, down, ctypes.c_ulong(0))
        x11.XCloseDisplay(display)


@contextmanager
def x_server(folder, width=1366, height=768):
    if not (shutil.which("Xvfb") and find_library("Xtst")):
        pytest.skip("needs Xvfb and libXtst")
    read_end, write_end = os.pipe()
    screen = ["-screen", "0", f"{width}x{height}x24", "-fbdir", str(folder), "-nocursor"]
    command = ["Xvfb", "-displayfd", str(write_end), "-nolisten", "tcp", "-noreset", *screen]
    with subprocess.Popen(command, pass_fds=[write_end], stderr=subprocess.DEVNULL) as server:
        os.close(write_end)
        try:
            with os.fdopen(read_end) as number:
                yield XServer(f":{int(number.readline())}", folder / "Xvfb_screen0")
        finally:
            server.terminate()
