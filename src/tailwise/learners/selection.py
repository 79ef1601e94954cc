"""The one place that draws the split and compares the learners' candidates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from tailwise.data.hints import burst_hints
from tailwise.learners.base import Budget, Candidate, Data, Learner
from tailwise.stats.bursts import Bursts, find_bursts
from tailwise.stats.comparison import Comparison, compare
from tailwise.stats.splits import Split


@dataclass(frozen=True)
class Selection:
    candidates: list[Candidate]  # the first learned from the labels alone, if there are several
    best: Candidate
    comparison: Comparison | None
    bursts: Bursts
    verdict: str  # whether the pool helped, in a sentence or two; empty if that was not tested


def fit_and_select(
    learners: Sequence[Learner],
    data: Data,
    *,
    seed: int = 0,
    cross_validate: bool = True,
    budget: Budget | None = None,
    workdir: Path | None = None,
    teacher: Candidate | None = None,
) -> Selection:
    """Run the learners in turn on one split. Each is taught by the best candidate so far."""
    bursts, split = Bursts(data.labels.groups), Split.whole(data.labels)
    if cross_validate:
        bursts = find_bursts(
            data.labeled, data.labels, data.pool, partial(burst_hints, data.dataset.labeled) if data.dataset else dict
        )
        data = replace(data, labels=replace(data.labels, groups=bursts.groups))
        split = Split.draw(data.labels, seed)
    candidates: list[Candidate] = []
    for learner in learners:
        candidates += learner.fit(data, split, budget or Budget(), workdir, teacher)
        selection = select_candidate(candidates, bursts, cross_validated=cross_validate)
        teacher = selection.best
    return selection


def select_candidate(candidates: list[Candidate], bursts: Bursts, *, cross_validated: bool) -> Selection:
    baseline, *others = candidates
    best, comparison, sentences = candidates[-1], None, []
    if cross_validated and (rivals := [each for each in others if each.held_out.source == baseline.held_out.source]):
        comparison = compare(baseline.held_out, rivals[-1].held_out)
        sentences.append(_verdict(comparison, rivals[-1], "saved" if rivals[-1] is best else "frozen"))
        if rivals[-1] is not best:
            sentences.append("That was measured before tuning.")
        if not (best.requested or comparison.prefers_pool):
            best = baseline
    sentences += [each.note for each in candidates if each.note]
    return Selection(candidates, best, comparison, bursts, " ".join(sentences))


def _verdict(comparison: Comparison, rival: Candidate, which: str) -> str:
    alone, together, margin = comparison.labels_only, comparison.with_pool, comparison.margin
    subject = "the pool"
    if rival.requested:
        subject = f"the pool, with {rival.method}," if rival.uses_pool else rival.method
    finding = f"The labels are too few to tell whether {subject} helped"
    if len(rival.held_out) and not len(rival.held_out.iid()):
        finding = f"Labels that a model picked cannot tell whether {subject} helped"
    elif abs(together - alone) > margin:
        finding = f"{subject.replace('the pool', 'The pool')} {'helped' if together > alone else 'hurt'}"
    elif margin < 0.01:
        finding = f"{subject.replace('the pool', 'The pool')} made no real difference"
    is_trial = rival.held_out.source == "trial"
    if not np.isnan(margin):
        how = "held-out" if is_trial else "cross-validated"
        finding += (
            f": {how} balanced accuracy is {together:.1%} with it and "
            f"{alone:.1%} for the labels-only model, "
            f"a change of {100 * (together - alone):+.1f} ± {100 * margin:.1f} points"
        )
    if is_trial:
        return f"{finding}. Both are trial runs, shorter than the saved model's."
    if rival.requested:
        advice = " Leave --method out to get the better model." if together < alone else ""
        return f"{finding}. The saved model is {rival.method}'s, as asked.{advice}"
    if comparison.prefers_pool:
        reason = ", as the labels alone were not clearly better" if together < alone else ""
        return f"{finding}. The {which} model uses the pool{reason}."
    reason = ", which gave better probabilities" if together > alone else ""
    return f"{finding}. The {which} model uses the labels alone{reason}."
