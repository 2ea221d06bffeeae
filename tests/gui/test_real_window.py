"""The commands themselves, with a real window on an X server."""

import os
import subprocess
import sys
import time

from tests.support.xvfb import x_server


def test_the_game_plays_in_a_real_window_until_escape(study, tmp_path):
    log = study.sessions_dir / "S02" / "hyperbolic_game-01.csv"
    command = [
        sys.executable,
        "-m",
        "benchlab",
        "game",
        study.folder,
        "--subject",
        "S02",
        "--lens",
        "hyperbolic",
    ]
    with x_server(tmp_path) as server:
        environment = os.environ | server.environment | {"XDG_CONFIG_HOME": str(tmp_path)}
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as game:

            def wait(condition):
                deadline_s = time.monotonic() + 180
                while not condition():
                    assert game.poll() is None and time.monotonic() < deadline_s
                    time.sleep(0.1)

            def share(green):
                return (server.pixels() == green).mean()

            try:
                wait(
                    lambda: (
                        log.exists()
                        and ",True," in log.read_text(encoding="utf-8-sig").partition("refined")[2]
                    )
                )
                assert share(48) > 0.3 and share(0x28) > 0.003  # the field, and the Stop button
                assert share(0xF0) < 0.01
                server.press_escape()
                wait(lambda: share(0xF0) > 0.02)  # the banner that offers to back away
            finally:
                game.terminate()
                errors = game.communicate(timeout=120)[1]
    assert (game.returncode, "Traceback" in errors) == (0, False), errors


def test_bad_arguments_open_no_window(benchlab_cli, study, tmp_path):
    assert "not a study" in benchlab_cli("gui", tmp_path, status=2).stderr
    assert "no subject 'S9'" in benchlab_cli("game", study.folder, "--subject", "S9", status=2).stderr
