"""A daisy chain of single-axis Zaber stages, on a pseudo-terminal."""

import re

from tests.support.serial_emulator import Carriage, SerialEmulator

STEPS_PER_MM = 1000 / 0.047625
LAST_STEP = 533333


def _checksum(text):
    return f"{-sum(text.encode()) & 0xFF:02X}"


class ZaberEmulator(SerialEmulator):
    """Device n is `carriages[n - 1]`."""

    def __init__(self, serials=("51001", "51002"), position_mm=1.0, homed=False, speedup=1.0, seed=0):
        super().__init__([Carriage(position_mm, homed, speedup) for _ in serials], seed)
        self.serials = serials
        self.flags = [[] for _ in serials]

    def stage_config(self, device=1, **changes):
        own = {"driver": "zaber", "port": self.port, "serial": self.serials[device - 1]}
        return (
            own
            | {"counts_per_mm": STEPS_PER_MM, "travel_mm": [0, 25], "park_mm": 24, "settle_s": 0}
            | changes
        )

    def parse(self, data):
        *lines, rest = data.split(b"\n")
        for line in filter(None, (line.decode().strip() for line in lines)):
            text, _, checksum = line.removeprefix("/").partition(":")
            assert checksum in ("", _checksum(text)), line
            device, axis, message_id, command = re.fullmatch(r"(\d*) ?(\d*) ?(\d+|--)? ?(.*)", text).groups()
            for index in range(len(self.carriages)):
                if int(device or 0) in (0, index + 1):
                    self._reply(index, axis or "0", message_id, self._obey(index, command))
        return rest

    def _active_flags(self, index):
        return self.flags[index] + ([] if self.carriages[index].homed else ["WR"])

    def _reply(self, index, axis, message_id, data):
        if message_id == "--":
            return
        verdict = "RJ" if str(data).startswith("BAD") else "OK"
        state = "BUSY" if self.carriages[index].moving else "IDLE"
        flag = (*self._active_flags(index), "--")[0]
        text = " ".join(filter(None, (f"{index + 1:02d}", axis, message_id, verdict, state, flag, str(data))))
        self.send(f"@{text}:{_checksum(text)}\r\n".encode())

    def _obey(self, index, command):
        carriage = self.carriages[index]
        match command.split():
            case []:
                pass
            case ["get", name]:
                return {
                    "pos": round(carriage.position_mm * STEPS_PER_MM),
                    "limit.min": 0,
                    "limit.max": LAST_STEP,
                    "system.serial": self.serials[index],
                    "comm.packet.size.max": 80,
                }.get(name, "BADCOMMAND")
            case ["set", "maxspeed", speed]:
                carriage.speed_mm_s = int(speed) / 1.6384 / STEPS_PER_MM
            case ["home"]:
                carriage.home()
            case ["move", "abs", step]:
                if not (carriage.homed and 0 <= int(step) <= LAST_STEP):
                    return "BADDATA"
                carriage.move(int(step) / STEPS_PER_MM)
            case ["stop"]:
                carriage.stop()
            case ["warnings", *clear]:
                flags = self._active_flags(index)
                if clear:
                    self.flags[index] = []
                return " ".join([f"{len(flags):02d}", *flags])
            case _:
                return "BADCOMMAND"
        return 0
