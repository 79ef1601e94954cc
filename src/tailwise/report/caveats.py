"""What to tell users where a model's errors were not measured on itself, by what they were measured on."""

CAVEATS = {
    None: (
        "No held-out image has measured this model's errors. Its confidence is uncalibrated, its counts are the plain "
        "tally, and their intervals only assume an error rate. Fit with --val to measure it."
    ),
    "teacher": (
        "The tuned model has seen every label, so its confidence and counts are corrected with the errors measured "
        "before tuning. Fit with --val to measure its own."
    ),
}
