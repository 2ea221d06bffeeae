"""Journals, the sessions that they are sealed into, and the labels beside them."""

from benchlab.recording.header import FORMAT_VERSION, FrameRow, SessionHeader
from benchlab.recording.labels import Label, Labels, frames_to_label
from benchlab.recording.listing import SessionEntry, list_sessions, recover
from benchlab.recording.recorder import Recorder
from benchlab.recording.session import Images, Session, open_session

__all__ = [
    "FORMAT_VERSION",
    "FrameRow",
    "Images",
    "Label",
    "Labels",
    "Recorder",
    "Session",
    "SessionEntry",
    "SessionHeader",
    "frames_to_label",
    "list_sessions",
    "open_session",
    "recover",
]
