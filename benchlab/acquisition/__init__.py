"""Runs a protocol on a rig: the checks, the motion, the capture, and pausing and resuming."""

from benchlab.acquisition import events
from benchlab.acquisition.capture import capture_target
from benchlab.acquisition.checks import consent_obstacles, obstacles
from benchlab.acquisition.direction import direction_check_passed, record_direction_check
from benchlab.acquisition.exposure import ExposureMeter, exposure_used_s, light_obstacles
from benchlab.acquisition.motion import Motion, Stopped
from benchlab.acquisition.operator import Operator, Question
from benchlab.acquisition.preparing import confirm_seated
from benchlab.acquisition.runner import Reviewer, Runner
from benchlab.acquisition.seating import forget_seating, load_seating, save_seating
from benchlab.acquisition.session import connect, record_session
from benchlab.study.feasibility import move_obstacles
from benchlab.study.seating import Seating, default_seating

__all__ = [
    "ExposureMeter",
    "Motion",
    "Operator",
    "Question",
    "Reviewer",
    "Runner",
    "Seating",
    "Stopped",
    "capture_target",
    "confirm_seated",
    "connect",
    "consent_obstacles",
    "default_seating",
    "direction_check_passed",
    "events",
    "exposure_used_s",
    "forget_seating",
    "light_obstacles",
    "load_seating",
    "move_obstacles",
    "obstacles",
    "record_direction_check",
    "record_session",
    "save_seating",
]
