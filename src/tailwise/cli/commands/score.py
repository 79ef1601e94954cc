"""`tailwise eval`."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


def evaluate(
    run: Annotated[Path, Argument(help="The folder that fit wrote.")],
    labeled: Annotated[Path, Argument(help="A folder with one subfolder per class, or a table of path and label.")],
    as_json: Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")] = False,
    device: Annotated[str, Option(help="auto, cpu, mps, cuda or cuda:N.")] = "auto",
) -> None:
    """Score a model on labeled images."""
    from tailwise.api.model import load

    result = load(run, device).evaluate(labeled)
    if as_json:
        print(json.dumps(result))
        return
    width = max(len("class"), *map(len, result["per_class"]))
    print(f"{'class':<{width}}  recall  precision  images")
    for name, scored in result["per_class"].items():
        recall = "absent" if scored["recall"] is None else f"{scored['recall']:.1%}"
        note = "  not a class of the model" if name in result["unknown_classes"] else ""
        print(f"{name:<{width}}  {recall:>6}  {scored['precision']:>9.1%}  {scored['support']:>6}{note}")
    print(
        f"\nBalanced accuracy {result['balanced_accuracy']:.1%}, accuracy {result['accuracy']:.1%}, "
        f"macro F1 {result['macro_f1']:.1%}"
    )


def register(app: typer.Typer) -> None:
    app.command("eval")(evaluate)
