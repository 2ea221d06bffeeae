"""Finding a study's sessions, and sealing what a crash left."""

from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from benchlab.errors import BenchlabError, InputError
from benchlab.recording.layout import claim, parse_name
from benchlab.recording.sealing import seal_journal
from benchlab.recording.session import open_session


class SessionEntry(NamedTuple):
    """A file in `sessions/`. If it cannot be used, `problem` names it and says why."""

    path: Path
    subject: str
    lens: str
    run: int
    complete: bool = False
    problem: str | None = None
    frames: int = 0
    simulated: bool = False


def list_sessions(sessions_dir: Path, subject: str | None = None) -> list[SessionEntry]:
    """Every sealed session, or one subject's, by subject, lens and run. No image is read."""
    paths = (sessions_dir / subject).glob("*.h5") if subject else sessions_dir.glob("*/*.h5")
    entries = [_describe(path) for path in paths if not path.name.startswith(".")]
    return sorted(entries, key=lambda entry: (entry.subject, entry.lens, entry.run))


def recover(sessions_dir: Path) -> list[SessionEntry]:
    """Seal each journal whose writer has died, and say what became of it."""
    entries = []
    for journal in sorted(sessions_dir.glob("*/*.journal")):
        named, path = parse_name(journal), journal.with_suffix(".h5")
        if named is None or journal.name.startswith("."):
            continue
        try:
            lock = claim(journal.parent, named[0])
        except InputError:
            continue  # its writer lives
        try:
            if journal.exists():
                seal_journal(path)
                entries.append(_describe(path))
        except (BenchlabError, OSError) as error:
            entries.append(SessionEntry(journal, journal.parent.name, *named, problem=str(error)))
        finally:
            lock.release()
    return entries


def _describe(path: Path) -> SessionEntry:
    named = parse_name(path)
    entry = SessionEntry(path, path.parent.name, *(named or (path.stem, 0)))
    if named is None:
        return entry._replace(problem=f"{path} is not named LENS_run-01.h5, as sessions are. Move it away.")
    try:
        session = open_session(path)
    except InputError as error:
        return entry._replace(problem=str(error))
    # A Mac may hand back a folder's name with its accents apart from their letters.
    if normalize("NFC", session.subject) != normalize("NFC", entry.subject) or session.lens != entry.lens:
        return entry._replace(
            problem=f"{path} was recorded for {session.subject} with the lens {session.lens}. "
            "Put it back under that name."
        )
    return entry._replace(
        subject=session.subject,
        complete=session.complete,
        frames=len(session.images),
        simulated=session.simulated,
    )
