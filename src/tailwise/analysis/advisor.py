"""A run's evidence, put to work on new images."""

from dataclasses import replace
from functools import cached_property

from tailwise.analysis.accuracy import random_rows
from tailwise.analysis.calibration import matching_temperature, temperature_for
from tailwise.analysis.evidence import Evidence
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
        self.held_out = held.take(random_rows(held))
        self.caveat = "" if len(self.held_out.labels) else UNMEASURED
        self.temperature = temperature_for(self.held_out)
        if self.caveat and len(rows := random_rows(evidence.labeled)):
            frozen, self.caveat = evidence.labeled.take(rows), BORROWED
            before = temperature_for(frozen)
            self.temperature = matching_temperature(evidence.unseen_logits, frozen.logits, before)
            self.held_out = replace(frozen, logits=frozen.logits * (self.temperature / before))

    @cached_property
    def familiarity(self) -> Familiarity:
        return Familiarity(self.evidence)
