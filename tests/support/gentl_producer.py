"""Builds gentl_producer.c, and plays the camera behind it: its nodes, its images and its faults."""

import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import pytest

SERIAL = "0042"
XML_BYTES = 65536
FORMATS = {
    "Mono8": 0x01080001,
    "Mono10": 0x01100003,
    "Mono12": 0x01100005,
    "Mono16": 0x01100007,
    "Mono10Packed": 0x010C0004,
}
_AUTO = {"Off": 0, "Continuous": 2}
ENUMERATIONS = {
    "PixelFormat": FORMATS,
    "ExposureAuto": _AUTO,
    "GainAuto": _AUTO,
    "AcquisitionMode": {"Continuous": 0},
    "TriggerSelector": {"FrameStart": 0},
    "TriggerSource": {"Line0": 0, "Software": 1},
    "TriggerMode": {"Off": 0, "On": 1},
}
FLOATS = {"ExposureTime": (20, 1e6), "ExposureTimeAbs": (20, 1e6), "Gain": (0, 24), "Gamma": (0.25, 4)}
INTEGERS = {  # least, a formula for the most, step
    "Width": (8, "SensorWidth / BinningHorizontal - OffsetX", 4),
    "Height": (2, "SensorHeight / BinningHorizontal - OffsetY", 2),
    "OffsetX": (0, "SensorWidth / BinningHorizontal - Width", 4),
    "OffsetY": (0, "SensorHeight / BinningHorizontal - Height", 2),
    "BinningHorizontal": (1, "4", 1),
}
BOOLEANS = ("ReverseX", "ReverseY")
COMMANDS = ("AcquisitionStart", "AcquisitionStop", "TriggerSoftware")
LOCKED_WHILE_STREAMING = (*INTEGERS, "PixelFormat")
FAULTS = (
    "drop_next",
    "incomplete_next",
    "silent",
    "unplugged",
    "busy",
    "padding",
    "frozen_clock",
    "deaf_register",
)
_INNER = (
    "SensorWidth",
    "SensorHeight",
    "acquiring",
    "exposures",
    "on_demand",
    "images_wanted",
    "images_served",
)
REGISTERS = (*_INNER, *FAULTS, *ENUMERATIONS, *FLOATS, *INTEGERS, *BOOLEANS, *COMMANDS)


class Producer:
    """A camera in `folder`, whose producer is `cti`. Any process may load it.

    `sensor` is its 16-bit image, which narrower formats shift down. `producer[name]` is a register:
    a node, or one of `FAULTS`. It starts as a vendor's viewer might leave it, with automatic exposure on.
    """

    def __init__(self, folder, shape=(48, 64), without=("ExposureTimeAbs",), formats=tuple(FORMATS)):
        self.cti = Path(folder) / "test camera.cti"
        self.cti.write_bytes(_compile())
        self.cti.chmod(0o755)
        memory = np.memmap(
            f"{self.cti}.state", np.uint8, "w+", shape=4096 + XML_BYTES + 2 * shape[0] * shape[1]
        )
        self._registers = memory[:4096]
        self.sensor = memory[4096 + XML_BYTES :].view(np.uint16).reshape(shape)
        xml = _describe(without, formats).encode()
        memory[4096 : 4096 + len(xml)] = list(xml)
        start = {"SensorHeight": shape[0], "SensorWidth": shape[1], "Height": shape[0], "Width": shape[1]}
        start |= {
            "BinningHorizontal": 1,
            "PixelFormat": FORMATS[formats[0]],
            "ExposureAuto": 2,
            "GainAuto": 2,
        }
        for name, value in (start | {"ExposureTime": 1e4, "ExposureTimeAbs": 1e4, "Gamma": 2.2}).items():
            self[name] = value

    def __getitem__(self, name):
        return self._register(name)[0]

    def __setitem__(self, name, value):
        self._register(name)[0] = value

    def camera_config(self, **changes):
        """This camera's part of a rig file."""
        own = {"driver": "genicam", "cti": str(self.cti), "serial": SERIAL}
        return own | {"pixel_pitch_um": 18, "frame_rate_hz": 1000} | changes

    def ignore_writes_to(self, name):
        self["deaf_register"] = REGISTERS.index(name)

    def wait_for_exposures(self, count):
        wanted = self["exposures"] + count
        while self["exposures"] < wanted:
            time.sleep(0.002)

    @contextmanager
    def serving(self, take_image):
        """Fill the sensor from `take_image()` at each exposure."""
        done = threading.Event()

        def serve():
            while not done.wait(0.002):
                if (wanted := self["images_wanted"]) > self["images_served"]:
                    self.sensor[:] = take_image()
                    self["images_served"] = wanted

        thread = threading.Thread(target=serve)
        self["on_demand"] = 1
        thread.start()
        try:
            yield
        finally:
            self["on_demand"] = 0
            done.set()
            thread.join()

    def _register(self, name):
        return self._registers.view(np.float64 if name in FLOATS else np.int64)[REGISTERS.index(name) :]


@cache
def _compile():
    if sys.platform == "win32" or not shutil.which("cc"):
        pytest.skip("the test producer needs a POSIX C compiler")
    with tempfile.TemporaryDirectory() as folder:
        header = (
            f'enum {{ {", ".join(REGISTERS)} }};\n#define XML_BYTES {XML_BYTES}\n#define SERIAL "{SERIAL}"\n'
        )
        (Path(folder) / "registers.h").write_text(header)
        library, source = Path(folder) / "producer.cti", Path(__file__).with_suffix(".c")
        options = ["-shared", "-fPIC", "-O1", "-fvisibility=protected", "-pthread", "-I", folder]
        subprocess.run(["cc", *options, "-o", library, source, "-ldl"], check=True)
        return library.read_bytes()


def _describe(without, formats):
    """The camera's GenApi description."""

    def place(name):
        return (
            f"<Address>{8 * REGISTERS.index(name)}</Address><Length>8</Length><AccessMode>RW</AccessMode>"
            "<pPort>Device</pPort><Cachable>NoCache</Cachable>"
        )

    nodes = {
        "TLParamsLocked": ("Integer", "<Value>0</Value>"),
        "BinningVertical": (
            "Integer",
            "<ImposedAccessMode>RO</ImposedAccessMode><pValue>BinningHorizontal</pValue>",
        ),
    }
    for name in (name for name in REGISTERS if name[0].isupper()):
        kind, sign = ("FloatReg", "") if name in FLOATS else ("IntReg", "<Sign>Signed</Sign>")
        nodes[f"{name}Reg"] = (kind, f"{place(name)}{sign}<Endianess>LittleEndian</Endianess>")
        lock = "<pIsLocked>TLParamsLocked</pIsLocked>" * (name in LOCKED_WHILE_STREAMING)
        value = f"{lock}<pValue>{name}Reg</pValue>"
        if name in ENUMERATIONS:
            codes = {k: v for k, v in ENUMERATIONS[name].items() if name != "PixelFormat" or k in formats}
            entries = "".join(
                f'<EnumEntry Name="{k}"><Value>{v}</Value></EnumEntry>' for k, v in codes.items()
            )
            nodes[name] = ("Enumeration", f"{lock}{entries}<pValue>{name}Reg</pValue>")
        elif name in FLOATS:
            nodes[name] = ("Float", "{}<Min>{}</Min><Max>{}</Max>".format(value, *FLOATS[name]))
        elif name in INTEGERS:
            least, most, step = INTEGERS[name]
            variables = "".join(
                f'<pVariable Name="{v}">{v}Reg</pVariable>' for v in most.split() if v.isalpha()
            )
            nodes[f"{name}Most"] = ("IntSwissKnife", f"{variables}<Formula>{most}</Formula>")
            nodes[name] = ("Integer", f"{value}<Min>{least}</Min><pMax>{name}Most</pMax><Inc>{step}</Inc>")
        elif name in BOOLEANS:
            nodes[name] = ("Boolean", value)
        elif name in COMMANDS:
            nodes[name] = ("Command", f"{value}<CommandValue>1</CommandValue>")
    body = "\n".join(
        f'<{k} Name="{name}">{inner}</{k}>' for name, (k, inner) in nodes.items() if name not in without
    )
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n<RegisterDescription ModelName="Test" VendorName="benchlab" '
        'StandardNameSpace="None" SchemaMajorVersion="1" SchemaMinorVersion="1" SchemaSubMinorVersion="0" '
        'MajorVersion="1" MinorVersion="0" SubMinorVersion="0" ToolTip="" '
        'ProductGuid="00000000-0000-0000-0000-000000000001" '
        'VersionGuid="00000000-0000-0000-0000-000000000002" '
        'xmlns="http://www.genicam.org/GenApi/Version_1_1">\n'
        f'<Category Name="Root"><pFeature>Width</pFeature></Category>\n{body}\n<Port Name="Device"/>\n'
        "</RegisterDescription>"
    )
