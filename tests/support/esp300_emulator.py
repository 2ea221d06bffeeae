"""A Newport ESP300 with two stages, on a pseudo-terminal."""

import re

from tests.support.serial_emulator import Carriage, SerialEmulator


class Esp300Emulator(SerialEmulator):
    """Axis n is `carriages[n - 1]`. It starts as after power-on: motors off, not homed."""

    def __init__(self, serials=("1263", "1264"), position_mm=1.0, speedup=1.0, seed=0):
        super().__init__([Carriage(position_mm, False, speedup) for _ in serials], seed)
        self.serials = serials
        self.units = 2
        self.power_cycle()

    def power_cycle(self):
        self.errors = []
        self.settings = [{"MO": 0, "SL": -0.5, "SR": 25.0} for _ in self.serials]
        for carriage in self.carriages:
            carriage.homed = False

    def stage_config(self, axis=1, **changes):
        own = {"driver": "esp300", "port": self.port, "axis": axis, "serial": self.serials[axis - 1]}
        return own | {"travel_mm": [0, 24.5], "park_mm": 24, "settle_s": 0} | changes

    def parse(self, data):
        *lines, rest = data.split(b"\r")
        for line in filter(None, lines):
            answer = self._obey(line.decode())
            if answer is not None:
                self.send(f"{answer}\r\n".encode())
        return rest

    def _obey(self, line):
        if line == "TB?":
            code, text = self.errors.pop(0) if self.errors else (0, "NO ERROR DETECTED")
            return f"{code}, 451322, {text}"
        match = re.fullmatch(r"([1-3])([A-Z]{2})(\?|-?\d+(?:\.\d+)?)?", line)
        if not match:
            return self.errors.append((6, "COMMAND DOES NOT EXIST"))
        axis = int(match[1])
        if axis > len(self.carriages):
            return (
                "Unknown" if match[2] == "ID" else self.errors.append((axis * 100 + 8, "MOTOR NOT CONNECTED"))
            )
        carriage, settings = self.carriages[axis - 1], self.settings[axis - 1]
        match match[2], match[3]:
            case "ID", "?":
                return f"MFA-CC,SN{self.serials[axis - 1]}"
            case "SN", "?":
                return self.units
            case "TP", None:
                return f"{carriage.position_mm:.5f}"
            case "MD", "?":
                return int(not carriage.moving)
            case ("MO" | "SL" | "SR") as name, "?":
                return settings[name]
            case ("MO" | "MF") as name, None:
                settings["MO"] = int(name == "MO")
            case ("SL" | "SR") as name, value:
                settings[name] = float(value)
            case "VA", value if 0 < float(value) <= 2.5:
                carriage.speed_mm_s = float(value)
            case "VA", _:
                self.errors.append((axis * 100 + 10, "MAXIMUM VELOCITY EXCEEDED"))
            case "OR" | "PA", _ if not settings["MO"]:
                self.errors.append((axis * 100 + 13, "MOTOR NOT ENABLED"))
            case "OR", _:
                carriage.home()
            case "PA", value if settings["SL"] <= float(value) <= settings["SR"]:
                carriage.move(float(value))
            case "PA", _:
                self.errors.append((axis * 100 + 6, "POSITIVE SOFTWARE LIMIT DETECTED"))
            case "ST", None:
                if carriage.homing:
                    self.errors.append((axis * 100 + 20, "HOMING ABORTED"))
                carriage.stop()
            case _:
                self.errors.append((6, "COMMAND DOES NOT EXIST"))
        return None
