"""The rows of the ACR paper's Table 5, which work as names of methods."""

ABLATIONS = {  # a name that needs no quotes in a shell: the paper's title, and the switch that it turns off
    "acr-no-mask-principle": ("acr w/o sample mask principle", "acr.mask_principle"),
    "acr-no-adaptive-la": ("acr w/o adaptive la", "acr.adaptive"),
    "acr-no-balanced-la": ("acr w/o la for balanced branch", "acr.adjust_balanced_targets"),
    "acr-no-balanced-softmax": ("acr w/o balanced softmax", "acr.balanced_softmax"),
    "acr-no-balanced-gradients": ("acr w/o gradients from balanced branch", "acr.balanced_gradients"),
    "acr-no-labeled-in-pool": ("acr w/o labeled data in unlabeled set", "train.labeled_in_pool"),
}


def short_name(method: str) -> str:
    """In lower case, and an ablation's name in place of its title."""
    return next((name for name, (title, _) in ABLATIONS.items() if title == method.lower()), method.lower())
