"""Checks an installed wheel as a new user meets it: outside the checkout, and with no extras."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

LARGEST_WHEEL_BYTES = 30_000_000
OPEN_THE_APP = """
import sys, time
from pathlib import Path
from benchlab.devices.qt_start import start_qt
from benchlab.gui.app import open_window

window = open_window()
sys.excepthook = sys.__excepthook__
window.open_study(Path("study"))
deadline_s = time.monotonic() + 60
while window.desk is None:
    assert time.monotonic() < deadline_s, "the app did not open the study"
    start_qt().processEvents()
assert window.close()
"""

assert Path(sys.argv[1]).stat().st_size < LARGEST_WHEEL_BYTES
with tempfile.TemporaryDirectory() as folder:
    options = {
        "cwd": folder,
        "env": os.environ | {"QT_QPA_PLATFORM": "offscreen", "XDG_CONFIG_HOME": folder},
        "check": True,
    }
    subprocess.run([Path(sys.executable).with_name("benchlab"), "demo", "study", "--subjects=1"], **options)
    summary = json.loads(Path(folder, "study", "reports", "summary.json").read_text("utf-8"))
    assert len(summary["lenses"]) == 4 and all(lens["iou"] > 0.9 for lens in summary["lenses"].values())
    subprocess.run([sys.executable, "-c", OPEN_THE_APP], **options)
