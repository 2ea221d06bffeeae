from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.support.rigs import emulated_rig


@pytest.fixture(autouse=True)
def private_state(monkeypatch, tmp_path):
    monkeypatch.setattr("benchlab.devices.manual.user_state_path", lambda name: tmp_path / "state")


@pytest.fixture
def emulate():
    """Starts two stages of a make, not homed. Gives the rig, and the X stage's emulator and carriage."""
    with ExitStack() as running:

        def start(driver):
            from tests.support.esp300_emulator import Esp300Emulator
            from tests.support.kdc101_emulator import Kdc101Emulator
            from tests.support.zaber_emulator import ZaberEmulator

            if driver == "kdc101":
                emulators = [
                    Kdc101Emulator(serial, 1.0, False, speedup=100) for serial in (27000001, 27000002)
                ]
                configs = [emulator.stage_config() for emulator in emulators]
            else:
                emulators = [{"esp300": Esp300Emulator, "zaber": ZaberEmulator}[driver](speedup=100)]
                configs = [emulators[0].stage_config(1), emulators[0].stage_config(2)]
            for emulator in emulators:
                running.enter_context(emulator)
            x, z = [carriage for emulator in emulators for carriage in emulator.carriages]
            return SimpleNamespace(
                rig=emulated_rig(*configs), emulator=emulators[0], carriage=x, z_carriage=z
            )

        yield start
