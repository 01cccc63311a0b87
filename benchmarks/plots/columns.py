"""The column paper's Figures 2a and 4a."""

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchmarks.pages import Results
from benchmarks.plots import COLOURS, panels

PUBLISHED_COLOUR = COLOURS[-1]


def plain_name(name: str) -> str:
    """A YCB object's name without its number: "025_mug" is "mug"."""
    return name.partition("_")[2].replace("_", " ")


def roc_curves(results: Results) -> Figure:
    """A panel for each recipe, and a curve for each column."""
    runs = _runs(results)
    figure, grid = panels(1, len(runs), height=3.3, sharex=True, sharey=True)
    for axes, (title, run) in zip(grid, runs.items(), strict=True):
        for number, (name, column) in enumerate(run["roc"]["columns"].items()):
            style = {"color": COLOURS[number % len(COLOURS)], "linestyle": "-" if number < len(COLOURS) else ":"}
            axes.step([0, *run["roc"]["false_rates"]], [0, *column["true_rates"]], where="post", **style)
            axes.lines[-1].set_label(plain_name(name))
        axes.set(title=title, xlabel="Unknown objects' views accepted", xlim=(-0.0005, 1), ylim=(0, 1.02))
        axes.set_xscale("symlog", linthresh=0.01, linscale=0.5)
        axes.set_xticks([0, 0.01, 0.1, 1])
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0, symbol=" %"))
    grid[0].set_ylabel("Own object's views accepted")
    grid[0].yaxis.set_major_formatter(PercentFormatter(1, symbol=" %"))
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure


def accuracy_by_looks(results: Results) -> Figure:
    """The embodied agent with its interval, and the static agent's level as a dashed line."""
    figure, (axes,) = panels(height=3.0)
    for colour, (title, run) in zip(COLOURS, _runs(results).items(), strict=False):
        means, lows, highs = ([each[key] for each in run["accuracy_by_looks"]] for key in ("mean", "low", "high"))
        looks = range(1, len(means) + 1)
        axes.plot(looks, means, marker="o", color=colour, label=title)
        axes.fill_between(looks, lows, [min(high, 1) for high in highs], color=colour, alpha=0.2, linewidth=0)
        axes.plot(looks, [means[0]] * len(means), color=colour, linestyle="--", linewidth=0.8)
        axes.set_xticks(looks)
    published = results["column-paper"]["published"]
    axes.axhline(published["embodied_accuracy"], color=PUBLISHED_COLOUR, label="Published, on other data")
    axes.axhline(published["static_accuracy"], color=PUBLISHED_COLOUR, linestyle="--", linewidth=0.8)
    axes.set(xlabel="Looks allowed", ylabel="Ten-way accuracy")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0, symbol=" %"))
    figure.legend(loc="outside right center")
    return figure


def _runs(results: Results) -> Results:
    runs = {"fast": results["column-paper"]["fast"], "paper": results["column-paper"]["paper"]}
    return runs | ({"paper, on a GPU": results["gpu-column-paper"]} if "gpu-column-paper" in results else {})


PLOTS = {"column-roc": roc_curves, "column-looks": accuracy_by_looks}
