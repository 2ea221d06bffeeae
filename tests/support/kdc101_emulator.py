"""A Thorlabs KDC101 on a pseudo-terminal, with the habits seen in recorded traffic."""

from tests.support.serial_emulator import Carriage, SerialEmulator

COUNTS_PER_MM = 34554.96
VELOCITY_FACTOR = 772981.37
UNHOMED_OFFSET_COUNTS = -3402019


def _number(value, size):
    return value.to_bytes(size, "little", signed=value < 0)


def _signed(data):
    return int.from_bytes(data, "little", signed=True)


class Kdc101Emulator(SerialEmulator):
    """See `SerialEmulator` for the faults, and `carriage` for what truly happened."""

    def __init__(self, serial=27000001, position_mm=12.5, homed=True, speedup=1.0, seed=0):
        self.carriage = Carriage(position_mm, homed, speedup)
        super().__init__([self.carriage], seed)
        self.serial = int(serial)
        self.enabled = False
        self.streaming = False
        self.extra_bits = 0
        self.ignores_velocity = False
        self._acceleration = 396
        self._answers_since_keep_alive = 0

    def stage_config(self, **changes):
        """This stage's part of a rig file."""
        own = {"driver": "kdc101", "port": self.port, "serial": str(self.serial)}
        return own | {"travel_mm": [0, 25], "park_mm": 24, "settle_s": 0} | changes

    def report_fault(self, code, text):
        self._long(0x0081, _number(0x0453, 2) + _number(code, 2) + text.encode().ljust(64, b"\0"))

    def parse(self, data):
        while len(data) >= 6:
            size = 6 + (int.from_bytes(data[2:4], "little") if data[4] & 0x80 else 0)
            if len(data) < size:
                break
            assert (data[4] & 0x7F, data[5]) == (0x50, 0x01), data.hex()
            self._obey(int.from_bytes(data[:2], "little"), data[2], data[3], data[6:size])
            data = data[size:]
        return data

    def announce(self, carriage, ended):
        if ended == "homed":
            self._short(0x0444, 1, 0)
        elif ended == "moved":
            self._long(0x0464, self._status_block())
        if self.streaming:
            self._long(0x0491, self._status_block())

    def _obey(self, message, first, second, payload):
        carriage = self.carriage
        match message:
            case 0x0005:
                start = _number(self.serial, 4) + b"KDC101\0\0" + bytes.fromhex("10000b020200")
                self._long(
                    0x0006, start + b"KDC101 DC Servo Drive".ljust(60, b"\0") + bytes.fromhex("030000000100")
                )
            case 0x0011 | 0x0012:
                self.streaming = message == 0x0011
            case 0x0018:
                pass
            case 0x0210:
                self.enabled = second == 1
            case 0x0211:
                self._short(0x0212, 1, 1 if self.enabled else 2)
            case 0x0411:
                self._long(0x0412, self._status_block()[:6])
            case 0x0413:
                if not self.ignores_velocity:
                    self._acceleration = _signed(payload[6:10])
                    carriage.speed_mm_s = _signed(payload[10:14]) / VELOCITY_FACTOR
            case 0x0414:
                velocity = round(carriage.speed_mm_s * VELOCITY_FACTOR)
                self._long(0x0415, b"\1\0" + bytes(4) + _number(self._acceleration, 4) + _number(velocity, 4))
            case 0x0443 if first == 1:
                if self.enabled:
                    carriage.home()
            case 0x0453 if payload[:2] == b"\1\0":
                if self.enabled:
                    carriage.move((_signed(payload[2:]) - self._offset_counts()) / COUNTS_PER_MM)
            case 0x0465 if (first, second) in ((1, 1), (1, 2)):
                carriage.stop()
                self._long(0x0466, self._status_block())
            case 0x0490 if first == 1:
                self._long(0x0491, self._status_block())
            case 0x0492:
                self._answers_since_keep_alive = 0
            case _:
                self.report_fault(1, f"Unknown message {message:#06x}")

    def _offset_counts(self):
        return 0 if self.carriage.homed else UNHOMED_OFFSET_COUNTS

    def _status_block(self):
        carriage = self.carriage
        bits = 0x10100100 | self.extra_bits | 0x80000000 * self.enabled
        bits |= 0x10 * carriage.moving | 0x200 * carriage.homing | 0x400 * carriage.homed
        counts = round(carriage.position_mm * COUNTS_PER_MM) + self._offset_counts() - 2  # it lands short
        return b"\1\0" + _number(counts, 4) + bytes.fromhex("00000c00") + _number(bits, 4)

    def _short(self, message, first, second):
        self._answer(_number(message, 2) + bytes([first, second, 0x01, 0x50]))

    def _long(self, message, payload):
        self._answer(_number(message, 2) + _number(len(payload), 2) + b"\x81\x50" + payload)

    def _answer(self, frame):
        self._answers_since_keep_alive += 1
        if self._answers_since_keep_alive <= 50:
            self.send(frame)
