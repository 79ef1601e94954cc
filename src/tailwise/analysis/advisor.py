"""A run's evidence, put to work on new images."""

from dataclasses import replace
from functools import cached_property

from tailwise.analysis.accuracy import random_rows
from tailwise.analysis.calibration import matching_temperature, temperature_for
from tailwise.analysis.evidence import Evidence, Examples
from tailwise.analysis.familiarity import Familiarity

UNMEASURED = (
    "No held-out image has measured this model's errors. Its confidence is uncalibrated, its counts are the plain "
    "tally, and their intervals only assume an error rate. Fit with --val to measure it."
)
BORROWED = (
    "The tuned model has seen every label, so its confidence and counts are corrected with the errors measured before "
    "tuning. Fit with --val to measure its own."
)


class Advisor:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        held = evidence.held_out()
        self._measured = held.take(random_rows(held))
        self.caveat = ""
        if not len(self._measured.labels):
            self._measured = evidence.labeled.take(random_rows(evidence.labeled))
            self.caveat = BORROWED if len(self._measured.labels) else UNMEASURED

    @cached_property
    def temperature(self) -> float:
        if self.evidence.temperature is not None:
            return self.evidence.temperature
        measured = temperature_for(self._measured)
        if self.caveat == BORROWED:
            return matching_temperature(self.evidence.unseen_logits, self._measured.logits, measured)
        return measured

    @cached_property
    def held_out(self) -> Examples:
        """Labeled images with logits that behave like those of new ones."""
        scale = self.temperature / temperature_for(self._measured) if self.caveat == BORROWED else 1
        return replace(self._measured, logits=self._measured.logits * scale)

    @cached_property
    def familiarity(self) -> Familiarity:
        return Familiarity(self.evidence)
