"""The look and the place of the docs' plots."""

from pathlib import Path

import matplotlib.pyplot as plt

IMAGES = Path(__file__).parent.parent / "docs" / "images"

plt.switch_backend("agg")
plt.style.use("tableau-colorblind10")
plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False, "font.size": 9})


def panels(rows: int, columns: int, **options):
    size = (3.1 * columns + 0.6, 2.6 * rows + 0.2)
    return plt.subplots(rows, columns, figsize=size, layout="constrained", **options)


def save(figure, name: str) -> None:
    figure.savefig(IMAGES / f"{name}.png", dpi=100)
    plt.close(figure)
