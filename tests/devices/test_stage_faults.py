"""The serial drivers against emulated controllers that misbehave."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import pytest

from benchlab.devices import DeviceError, serial_adapter
from benchlab.errors import InputError
from tests.support.rigs import emulated_rig, open_stages, rest

every_make = pytest.mark.parametrize("driver", ["kdc101", "esp300", "zaber"])
own_adapter = pytest.mark.parametrize("driver", ["kdc101", "esp300"])


@pytest.fixture
def lab(emulate, driver):
    """A connected bench whose X stage is homed and at 1.234 mm."""
    lab = emulate(driver)
    with open_stages(lab.rig) as lab.bench:
        lab.stage = lab.bench.x
        lab.stage.start_home()
        rest(lab.stage)
        lab.stage.start_move(1.234, 2.0)
        rest(lab.stage)
        yield lab


def with_x(rig, **changes):
    return rig.replace(stages=rig.stages.replace(x=rig.stages.x.replace(**changes)))


@every_make
def test_the_carriage_goes_where_and_as_fast_as_asked(lab):
    lab.stage.start_move(7.5, 1.25)
    rest(lab.stage)
    assert lab.carriage.position_mm == pytest.approx(7.5, abs=1e-4)
    assert lab.carriage.speeds_mm_s[-1] == pytest.approx(1.25, rel=1e-4)


@every_make
def test_connecting_moves_nothing_and_an_unhomed_stage_refuses_to_move(emulate, driver):
    lab = emulate(driver)
    with open_stages(lab.rig) as bench:
        assert not bench.x.status().homed
        with pytest.raises(DeviceError, match=r"X stage .* not homed"):
            bench.x.start_move(5, 1)
    assert (lab.carriage.moves_mm, lab.carriage.homings) == ([], 0)


@every_make
def test_the_next_program_knows_what_is_homed(lab):
    lab.bench.close()
    with open_stages(lab.rig) as bench:
        assert (bench.x.status().homed, bench.z.status().homed) == (True, False)


@every_make
def test_a_stopped_homing_does_not_count(lab):
    lab.emulator.fail("stall")
    lab.stage.start_home()
    assert lab.stage.status().moving
    lab.stage.stop()
    assert not rest(lab.stage).homed


@every_make
def test_stop_reaches_the_wire_while_another_thread_awaits_an_answer(lab, monkeypatch):
    monkeypatch.setattr(serial_adapter, "REPLY_TIMEOUT_S", 20)
    lab.stage.start_move(20, 0.001)
    lab.emulator.wait_for(lambda: lab.carriage.moving)
    lab.emulator.fail("truncate")
    heard = len(lab.emulator.received)
    with ThreadPoolExecutor(1) as pool:
        polling = pool.submit(lab.stage.status)
        lab.emulator.wait_for(lambda: len(lab.emulator.received) > heard)
        lab.stage.stop()
        lab.emulator.wait_for(lambda: not lab.carriage.moving)
        assert not polling.done()
        lab.emulator.mend()
        assert polling.result().homed


@own_adapter
def test_a_stop_is_not_overtaken_by_the_move_being_prepared(lab, monkeypatch):
    monkeypatch.setattr(serial_adapter, "REPLY_TIMEOUT_S", 20)
    lab.emulator.fail("truncate")
    heard = len(lab.emulator.received)
    starting = threading.Thread(target=lab.stage.start_move, args=(20, 1.0))
    starting.start()
    lab.emulator.wait_for(lambda: len(lab.emulator.received) > heard)
    lab.stage.stop()
    lab.emulator.mend()
    starting.join()
    assert rest(lab.stage).position_mm == pytest.approx(1.234, abs=2e-4)
    assert len(lab.carriage.moves_mm) == 1


@every_make
def test_closing_during_a_move_stops_it(lab):
    lab.stage.start_move(20, 0.001)
    lab.bench.close()
    lab.emulator.wait_for(lambda: lab.carriage.stop_times_s)
    assert lab.carriage.position_mm < 10


@every_make
@pytest.mark.parametrize("fault", ["silence", "truncate", "unplug"])
def test_a_lost_or_half_answer_is_an_error_that_names_the_stage(lab, fault):
    lab.emulator.fail(fault)
    with pytest.raises(DeviceError, match="X stage"):
        lab.stage.status()
    if fault != "unplug":
        lab.carriage.position_mm = 4.0
        lab.emulator.mend()  # the late bytes arrive now, and must not pass for the next answer
        assert rest(lab.stage).position_mm == pytest.approx(4.0, abs=2e-4)


@own_adapter
def test_garbled_answers_never_give_a_wrong_resting_place(lab, monkeypatch):
    resting = []
    with monkeypatch.context() as patch:
        patch.setattr(serial_adapter, "REPLY_TIMEOUT_S", 0.02)
        for _ in range(100):
            lab.emulator.fail("garble")
            with suppress(DeviceError):
                status = lab.stage.status()
                resting += [] if status.moving else [status.position_mm]
            lab.emulator.mend()
            with suppress(DeviceError):
                lab.stage.status()
    assert [*resting, rest(lab.stage).position_mm] == pytest.approx([1.234] * (len(resting) + 1), abs=0.005)


@pytest.mark.parametrize("driver", ["kdc101"])
def test_one_stage_failing_does_not_keep_the_other_from_stopping(lab):
    lab.emulator.fail("unplug")
    with pytest.raises(DeviceError, match="X stage"):
        lab.bench.stop()
    lab.emulator.wait_for(lambda: lab.z_carriage.stop_times_s)


@every_make
def test_a_port_in_use_is_named_and_nothing_is_sent(lab):
    heard = lab.emulator.received
    with pytest.raises(DeviceError, match=rf"{lab.emulator.port} .*(is in use|already opened).* benchlab"):
        open_stages(lab.rig)
    assert lab.emulator.received == heard


@every_make
def test_a_wrong_serial_number_is_refused_and_the_ports_are_freed(emulate, driver):
    lab = emulate(driver)
    with pytest.raises(DeviceError, match=rf"126\) was not found.*holds.*{lab.rig.stages.x.serial}"):
        open_stages(with_x(lab.rig, serial="126"))
    open_stages(lab.rig).close()


def test_stages_that_traded_ports_keep_their_axes(emulate):
    lab = emulate("kdc101")
    x, z = lab.rig.stages.x, lab.rig.stages.z
    with open_stages(emulated_rig(x.replace(port=z.port), z.replace(port=x.port))) as bench:
        assert (bench.x.describe()["port"], bench.z.describe()["port"]) == (x.port, z.port)


def test_a_renumbered_port_is_found_by_its_usb_serial_number(emulate, monkeypatch):
    lab = emulate("kdc101")
    listed = [SimpleNamespace(device=lab.emulator.port, serial_number="27000001A")]
    monkeypatch.setattr("serial.tools.list_ports.comports", lambda: listed)
    with open_stages(with_x(lab.rig, port=None)) as bench:
        assert bench.x.describe()["port"] == lab.emulator.port


def test_kdc101_connects_through_a_status_stream_left_running(emulate):
    lab = emulate("kdc101")
    lab.emulator.streaming = True
    lab.emulator.send(bytes.fromhex("0100422d01"))
    with open_stages(lab.rig) as bench:
        assert bench.x.describe()["firmware"] == "2.2.11"
    assert not lab.emulator.streaming


@pytest.mark.parametrize("driver", ["kdc101"])
def test_kdc101_faults_are_reported_in_words(lab):
    lab.emulator.report_fault(43, "Motor overheated")
    with pytest.raises(DeviceError, match="fault 43: Motor overheated"):
        lab.stage.status()
    lab.emulator.ignores_velocity = True
    with pytest.raises(DeviceError, match="did not take the speed"):
        lab.stage.start_move(5, 0.5)
    lab.emulator.extra_bits = 0x4000
    with pytest.raises(DeviceError, match="position error"):
        lab.stage.status()
    assert len(lab.carriage.moves_mm) == 1


@pytest.mark.parametrize("driver", ["esp300"])
def test_esp300_errors_reach_their_own_axis(lab):
    lab.emulator.errors.append((103, "FOLLOWING ERROR THRESHOLD EXCEEDED"))
    lab.bench.z.status()
    with pytest.raises(DeviceError, match=r"X stage .* 103 \(following error"):
        lab.stage.status()


@pytest.mark.parametrize("driver", ["esp300"])
def test_esp300_keeps_its_motors_on_but_is_not_homed_after_a_power_cut(lab):
    lab.bench.close()
    assert lab.emulator.settings[0]["MO"] == 1
    lab.emulator.power_cycle()
    lab.emulator.settings[0]["MO"] = 1
    with open_stages(lab.rig) as bench:
        assert not bench.x.status().homed


def test_esp300_in_inches_is_refused(emulate):
    lab = emulate("esp300")
    lab.emulator.units = 4
    with pytest.raises(InputError, match="does not count in mm"):
        open_stages(lab.rig)


@pytest.mark.parametrize("driver", ["zaber"])
def test_zaber_faults_are_reported_once_and_hide_no_other_flag(lab):
    lab.emulator.flags[0].append("FS")
    with pytest.raises(DeviceError, match=r"a stall \(FS\)"):
        lab.stage.status()
    lab.emulator.flags[0].append("WT")
    assert lab.stage.status().homed
    lab.carriage.homed = False
    assert not lab.stage.status().homed


def test_a_manual_stage_is_only_where_the_operator_confirms():
    manual = {"driver": "manual", "travel_mm": [0, 25], "park_mm": 20}
    rig, questions, answers = emulated_rig(manual, manual), [], [True, True, False, False]

    def ask(question):
        questions.append(question)
        return answers.pop(0)

    with pytest.raises(InputError, match="needs an operator"):
        open_stages(rig)
    with open_stages(rig, ask) as bench:
        bench.z.start_move(12.5, 1)
    with open_stages(rig, ask) as bench:
        assert (bench.z.status().position_mm, bench.z.status().homed) == (12.5, True)
        with pytest.raises(DeviceError, match="not confirmed"):
            bench.z.start_move(14, 1)
        assert not bench.z.status().homed
    with open_stages(rig, ask) as bench:
        assert not bench.z.status().homed
    assert questions[:2] == [
        "Turn the Z micrometer to 12.500 mm. Is it there?",
        "Does the Z micrometer read 12.500 mm?",
    ]
