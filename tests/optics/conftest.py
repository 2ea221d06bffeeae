from functools import partial

import pytest

from tests.support.lenses import run_in_process


@pytest.fixture
def lens_command(capsys):
    return partial(run_in_process, capsys, "lens")
