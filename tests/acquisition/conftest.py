from types import SimpleNamespace

import pytest

from benchlab import open_session
from benchlab.acquisition import Runner
from tests.support import benches
from tests.support.benches import LENS, Answers


class Lab(SimpleNamespace):
    """A study that is ready to run, on a rig that counts as real, with the stages parked."""

    def run(self, when=None, operator=None, reviewer=None, subject="S01"):
        """Record, and give the session. `when(event, runner)` hears every event."""
        self.operator, self.events = operator or Answers(), []

        def listen(event):
            self.events.append(event)
            if when:
                when(event, self.runner)

        self.runner = Runner(self.study, subject, LENS, self.bench, self.operator, listen, reviewer)
        return open_session(self.runner.run())

    def session(self, run=1):
        return open_session(self.study.sessions_dir / "S01" / f"{LENS}_run-{run:02d}.h5")

    def files(self):
        return {path: path.read_bytes() for path in self.study.folder.rglob("*") if path.is_file()}


@pytest.fixture
def lab(tmp_path):
    study = benches.make_ready(benches.tiny_study(tmp_path / "Études", benches.real_rig()))
    return Lab(study=study, bench=benches.telltale_bench(study.rig))
