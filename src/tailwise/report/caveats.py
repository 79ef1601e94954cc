"""What to tell users where the usual figures do not apply."""

OTHER = "(other)"  # the row for images of no known class
SHIFTED = (
    "These images are not like the labeled ones: some may be of a new class, or from a new site or camera. The stated "
    "accuracy and the confidences do not hold for them, and the counts' intervals are widened. `tailwise audit` draws "
    "a sample to label that settles it, and `tailwise suggest` offers the unlike images."
)
# By what the model's errors were measured on.
CAVEATS = {
    None: (
        "No held-out image has measured this model's errors. Its confidence is uncalibrated, its counts are the plain "
        "tally, and their intervals only assume an error rate. Use --val or `tailwise audit` to measure it."
    ),
    "teacher": (
        "The tuned model has seen every label, so its confidence and counts are corrected with the errors measured "
        "before tuning. Use --val or `tailwise audit` to measure its own."
    ),
}
