"""Decides which operators of a tensor graph to fuse, by cost, and fuses them."""

from fuseplan._calibrate import calibrate
from fuseplan._costs import Cost, cost
from fuseplan._errors import (
    ArgumentError,
    DependencyError,
    Error,
    FileError,
    IllegalFusionError,
    ModelError,
    ModelWarning,
)
from fuseplan._plans import Plan, fuse, plan
from fuseplan._session import session
from fuseplan._tune import Tuning, tune
from fuseplan._verify import Verification, verify

__all__ = [
    "ArgumentError",
    "Cost",
    "DependencyError",
    "Error",
    "FileError",
    "IllegalFusionError",
    "ModelError",
    "ModelWarning",
    "Plan",
    "Tuning",
    "Verification",
    "calibrate",
    "cost",
    "fuse",
    "plan",
    "session",
    "tune",
    "verify",
]
