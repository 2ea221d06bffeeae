"""Validated subjects, protocols, rigs and lenses, and the study folder that holds them."""

from benchlab.study.analysis import Analysis
from benchlab.study.folder import Study, study_folder, study_lock
from benchlab.study.lens import LensProfile
from benchlab.study.protocol import Block, Protocol, State, Targets
from benchlab.study.reading import read_record, write_record
from benchlab.study.rig import CameraSettings, Rig
from benchlab.study.starter import SHIPPED_LENSES, default_rig, read_lens, shipped_lens, starter_dir
from benchlab.study.subjects import Subject

__all__ = [
    "SHIPPED_LENSES",
    "Analysis",
    "Block",
    "CameraSettings",
    "LensProfile",
    "Protocol",
    "Rig",
    "State",
    "Study",
    "Subject",
    "Targets",
    "default_rig",
    "read_lens",
    "read_record",
    "shipped_lens",
    "starter_dir",
    "study_folder",
    "study_lock",
    "write_record",
]
