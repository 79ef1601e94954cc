"""Draw accuracy against compute from the tables of docs/scratch.md, so that each figure is written down once.

python benchmarks/compute_figure.py
"""

from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parents[1] / "docs"
POOLS = ("Consistent", "Uniform", "Reversed")
ACR_STEP = 330e-6  # PFLOP


def table(first_cell):
    """The rows of the table whose header starts with this cell."""
    text = (DOCS / "scratch.md").read_text(encoding="utf-8")
    header, _, *rows = text[text.index(f"| {first_cell} |") :].split("\n\n")[0].splitlines()
    names, *cells = ([cell.strip(" *") for cell in line.split("|")[1:-1]] for line in (header, *rows))
    return [dict(zip(names, row, strict=True)) for row in cells]


def main():
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    for axes, pool in zip(figure.subplots(1, 3, sharey=True), POOLS, strict=True):
        ours = []
        for row in table("Run"):
            point = float(row["PFLOP"]), float(row[pool])
            if "published" in row["Run"]:
                axes.plot(*point, "D", color="black", markersize=4)
                axes.annotate(row["Run"].split(",")[0], point, (-5, 3), textcoords="offset points", ha="right")
            else:
                ours.append(point)
        axes.plot(*zip(*sorted(ours), strict=True), "o-", label="quota, fast recipe")
        if pool == "Reversed":
            _, *curve = table("Step")[0].items()
            compute = [ACR_STEP * int(step.replace(",", "")) for step, _ in curve]
            axes.plot(compute, [float(value) for _, value in curve], ".--", label="ACR, early in its schedule")
            axes.plot([], [], "D", color="black", markersize=4, label="published")
            axes.legend(loc="lower right", fontsize="small")
        axes.set(xscale="log", xlim=(0.05, 150), ylim=(20, 100), xlabel="PFLOP", title=f"{pool} pool")
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("CIFAR10-LT top-1, %")
    figure.savefig(DOCS / "images" / "compute.png", dpi=100)


if __name__ == "__main__":
    main()
