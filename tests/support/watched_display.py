"""The real Qt display, installed as a lab's own driver, with each target also written to a file.

The file is how a simulated subject in another process sees the screen.
"""

import json
from pathlib import Path

from benchlab.devices.qt_display import QtDisplay
from benchlab.files import write_text


class WatchedDisplay(QtDisplay):
    def __init__(self, config, setup):
        super().__init__(config, setup)
        self._file = Path(config.options["file"])

    def show_target(self, target_deg):
        write_text(self._file, json.dumps(target_deg))
        return super().show_target(target_deg)


def install(folder):
    """Register the driver `watched` for any Python that has `folder` on its path."""
    package = folder / "watched_display-1.dist-info"
    write_text(package / "METADATA", "Metadata-Version: 2.1\nName: watched-display\nVersion: 1\n")
    write_text(package / "entry_points.txt", f"[benchlab.displays]\nwatched = {__name__}:WatchedDisplay\n")
