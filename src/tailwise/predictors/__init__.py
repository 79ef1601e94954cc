"""What a fit saves: a model with its calibration and its outlier detector."""
