"""What each `--mode` stands for: how the images are read, and which learners run."""

from tailwise.learners.modes.auto import plan_auto
from tailwise.learners.modes.probe import plan_probe
from tailwise.learners.modes.scratch import plan_scratch
from tailwise.learners.modes.tune import plan_tune

PLANNERS = {"auto": plan_auto, "probe": plan_probe, "tune": plan_tune, "scratch": plan_scratch}
