"""A run's evidence, put to work on new images."""

from functools import cached_property

import numpy as np

from tailwise.analysis.calibration import temperature_for
from tailwise.analysis.evidence import Evidence
from tailwise.analysis.familiarity import Familiarity


class Advisor:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.temperature = temperature_for(evidence.held_out())

    @cached_property
    def familiarity(self) -> Familiarity:
        return Familiarity(self.evidence)

    @cached_property
    def measured(self) -> bool:
        """Whether any held-out image tells how often the saved classifier errs."""
        return bool(np.any(~self.evidence.held_out().chosen))
