"""`tailwise demo` and `tailwise fit`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from tailwise.cli.shared import DEVICE_HELP, Channels, Columns, Config, Device, ImageFolder, parse_channels
from tailwise.core.files import require_paths


def demo(
    out: Annotated[Path | None, Option(metavar="RUN", help="Keep quota's run and its report in this folder.")] = None,
    seed: Annotated[int, Option(min=0, help="Of the split and of training.")] = 0,
    device: Device = "auto",
) -> None:
    """Run a whole job on built-in data, with no download."""
    from tailwise.api.demo import BASELINE, KEPT, run_demo

    result = run_demo(out, seed=seed, device=device)
    rows: dict[str, Sequence[object]] = {
        "digit": [*map(str, range(10)), "balanced accuracy"],
        "labeled images": result.labeled,
        "pool images": result.pool,
        **{
            name: [*(f"{c['recall']:.0%}" for c in scored["per_class"].values()), f"{scored['balanced_accuracy']:.1%}"]
            for name, scored in result.scores.items()
        },
    }
    print("Handwritten digits, trained from scratch: recall on held-out images\n")
    for name, cells in rows.items():
        print(f"{name:<15}" + "".join(f"{cell:>5}" for cell in cells[:10]) + "".join(f"   {c}" for c in cells[10:]))
    gain = result.scores[KEPT]["balanced_accuracy"] - result.scores[BASELINE]["balanced_accuracy"]
    print(f"\nWith {KEPT}, the default from scratch, the pool changes the accuracy by {100 * gain:+.1f} points.")
    if out:
        print(f"That model is in {out}. Open {out / 'report.html'}.")


def fit(
    labeled: Annotated[
        list[Path] | None, Argument(help="Folders with one subfolder per class, or tables of path and label.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="RUN", help="A new folder for the model, its log and its report.")
    ] = None,
    config: Config = None,
    unlabeled: Annotated[
        list[Path] | None, Option(metavar="POOL", help="Unlabeled images, in any class mix. Repeat it for more.")
    ] = None,
    val: Annotated[
        list[Path] | None,
        Option(metavar="LABELED", help="Held-out images: scored, never trained on. Repeat it for more."),
    ] = None,
    images: ImageFolder = None,
    columns: Columns = None,
    mode: Annotated[
        str | None,
        Option(
            help="auto (default): a frozen pretrained backbone, blended with a small tuned network. "
            "probe: the first alone. tune: adapt the backbone. scratch: no backbone."
        ),
    ] = None,
    method: Annotated[str | None, Option(help="Such as acr or fixmatch+daso+la: see `tailwise methods`.")] = None,
    model: Annotated[
        str | None, Option(metavar="NAME_OR_FILE", help="A timm model or its weights; from scratch, such as wrn-28-2.")
    ] = None,
    img_size: Annotated[int | None, Option(help="The side, in pixels, that images are resized to.")] = None,
    channels: Channels = None,
    recipe: Annotated[str | None, Option(help="From scratch: fast, or paper (the default for acr).")] = None,
    steps: Annotated[int | None, Option(help="Training steps.")] = None,
    time_limit: Annotated[str | None, Option(help="Such as 90s, 20m or 2h.")] = None,
    seed: Annotated[int | None, Option(help="The same seed repeats a run. Default: 0.")] = None,
    device: Annotated[str | None, Option(help=f"{DEVICE_HELP} Default: auto.")] = None,
    resume: Annotated[bool | None, Option(help="Go on with the run in --out.")] = None,
    strict: Annotated[bool | None, Option(help="Stop at an unreadable image instead of skipping it.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting, as in augment.flip=false.")
    ] = None,
    plugin: Annotated[list[Path] | None, Option(metavar="FILE.py", help="A file that registers a method.")] = None,
) -> None:
    """Train a classifier."""
    from tailwise.api.fit import fit

    require_paths(*(unlabeled or ()))
    try:
        trained = fit(
            labeled or None,
            unlabeled or None,
            out=out,
            config=config,
            val=val or None,
            images=images,
            columns=columns,
            mode=mode,
            method=method,
            model=model,
            img_size=img_size,
            channels=parse_channels(channels),
            recipe=recipe,
            steps=steps,
            time_limit=time_limit,
            seed=seed,
            device=device,
            resume=resume,
            strict=strict,
            set=settings,
            plugin=plugin or None,
        )
    except KeyboardInterrupt:
        print("Stopped. Repeat the command with --resume to go on.", file=sys.stderr)
        raise typer.Exit(1) from None
    state = "The collapsed model" if trained.saved.predictor.collapse else "The model"
    print(f"{state} is in {trained.run}. Open {trained.run / 'report.html'}.")


def register(app: typer.Typer) -> None:
    app.command()(demo)
    app.command()(fit)
