"""Pictures of one path on its grid, and of models against people."""

import io
import math
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from smtom import files
from smtom.bdi.tasks.table import table_of
from smtom.btom.stimulus.observed import NOT_ARRIVING, Observed
from smtom.errors import SmtomError
from smtom.evaluation.experiment import Agreement, Stimulus
from smtom.report.grids import draw_grid, draw_walk
from smtom.report.style import GREY, Picture, colour, refuse_picture, save_picture, styled

_MOST_LINES = 10
_MOST_FRAMES = 500
_HEIGHT = 2.6  # Inches.


def plot_stimulus(
    stimulus: Stimulus | Observed,
    show: str | None = None,
    *,
    out: Path | str | None = None,
    overwrite: bool = False,
) -> Figure:
    """Draw a path on its grid, as things stood at the start.

    Args:
        stimulus: a `Stimulus`, or what `observe` returned. What is hidden from the observer is a ?.
        show: a name that `Observed.online` takes, whose probabilities are then drawn step by step.
        out: where to save the picture, as PNG, SVG or PDF.
        overwrite: whether a file there may be replaced.
    """
    refuse_picture(out, overwrite=overwrite)
    frames = _Frames(stimulus, show)
    return save_picture(frames.figure(frames.seen.steps, shown_state=0), out)


def animate(
    stimulus: Stimulus | Observed,
    out: Path | str,
    show: str | None = None,
    *,
    seconds: float = 0.5,
    overwrite: bool = False,
) -> None:
    """Save a path as a GIF with a frame for each step. By default it has no answer on it.

    Args:
        stimulus: a `Stimulus`, or what `observe` returned. What is hidden from the observer is a ?.
        out: the name of the GIF file to write.
        show: a name that `Observed.online` takes, whose probabilities then grow beside the grid.
        seconds: how long a step lasts. The last lasts four times as long.
        overwrite: whether a file there may be replaced.
    """
    if Path(out).suffix.lower() != ".gif":
        raise SmtomError(f"{out}: end an animation's name in .gif.")
    if not 0.02 <= seconds <= 60:
        raise SmtomError("A step lasts from 0.02 to 60 seconds.")
    files.refuse_existing(Path(out), overwrite=overwrite)
    frames, images = _Frames(stimulus, show), []
    if frames.seen.steps > _MOST_FRAMES:
        raise SmtomError(f"An animation may have {_MOST_FRAMES} steps. Cut the path.")
    for step in range(frames.seen.steps + 1):
        with styled():
            frames.figure(step, shown_state=step).savefig(picture := io.BytesIO(), dpi=100)
        images.append(Image.open(picture).convert("RGB").quantize(96))
    lasting = [round(1000 * seconds)] * (len(images) - 1) + [round(4000 * seconds)]
    options = {"append_images": images[1:], "duration": lasting, "loop": 0}
    images[0].save(gif := io.BytesIO(), "GIF", save_all=True, **options)
    files.write(Path(out), gif.getvalue())


class _Frames:
    """A stimulus at each of its steps."""

    def __init__(self, stimulus: Stimulus | Observed, show: str | None) -> None:
        if isinstance(stimulus, Stimulus):
            stimulus = stimulus.observe()
        if not isinstance(stimulus, Observed):
            raise SmtomError("Give a Stimulus, or what `observe` returned.")
        if show and stimulus.varied:
            raise SmtomError(f"{stimulus.varied[0]} has several values. Observe with one to draw.")
        self.seen, self._show, table = stimulus, show, table_of(stimulus.world.places)
        numbers = {state: number for number, state in enumerate(table.states)}
        self._table, self._states = table, [numbers[state] for state in stimulus.states()]
        self._answers = stimulus.online(show) if show else None

    def figure(self, step: int, shown_state: int) -> Figure:
        rows, columns = np.ptp(self._table.position, axis=0) + 1
        width = _HEIGHT * float(np.clip(columns / rows, 0.6, 2.2))
        with styled():
            figure = Picture(figsize=(width + 3.6 * bool(self._show), _HEIGHT))
            figure.set_layout_engine("none")  # So that nothing moves between frames.
            share = width / figure.get_figwidth()
            grid = figure.add_axes((0.02 * share, 0.03, 0.96 * share, 0.94))
            draw_grid(grid, self._table, self._states[shown_state], self.seen.shown_worlds(step))
            draw_walk(grid, self._table.position[self._states[: step + 1]])
            if self._answers is not None:
                rest = 1 - share
                axes = figure.add_axes((share + 0.13 * rest, 0.18, 0.6 * rest, 0.68))
                self._draw_answers(axes, self._answers, step)
        return figure

    def _draw_answers(self, axes: Axes, answers: pd.DataFrame, step: int) -> None:
        peaks = answers.groupby("value", sort=False).probability.max()
        shown = peaks[(peaks.index != NOT_ARRIVING) | (peaks > 0.005)].nlargest(_MOST_LINES).index
        for number, value in enumerate(peaks.index):
            if value in shown:
                own = answers[(answers.value == value) & (answers.step <= step)]
                shade = GREY if value == NOT_ARRIVING else colour(number)
                style = {"marker": "o", "markersize": 4, "markevery": [-1], "label": f"{value}"}
                axes.plot(own.step, own.probability, color=shade, clip_on=False, **style)  # type: ignore[arg-type]
        axes.set(xlim=(0, max(self.seen.steps, 1)), ylim=(0, 1), xlabel="step")
        axes.set_title(f"P({self._show})")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.legend(loc="center left", bbox_to_anchor=(1.02, 0.5), handlelength=1)


def plot_ratings(
    agreement: Agreement, *, out: Path | str | None = None, overwrite: bool = False
) -> Figure:
    """Draw people's mean ratings against held-out predictions, for each model and question.

    Args:
        agreement: what `Experiment.fit` returned.
        out: where to save the picture, as PNG, SVG or PDF.
        overwrite: whether a file there may be replaced.
    """
    refuse_picture(out, overwrite=overwrite)
    scores, table = agreement.scores, agreement.table
    by = [column for column in ("model", "question") if column in scores]
    columns = min(len(scores), 4) if len(by) == 1 else scores.question.nunique()
    with styled():
        rows = math.ceil(len(scores) / columns)
        figure = Picture(figsize=(3.4 * columns, 3.2 * rows))
        for slot, (_, score) in enumerate(scores.iterrows(), start=1):
            own = table[(table[by] == score[by]).all(axis=1)]
            axes = figure.add_subplot(rows, columns, slot)
            axes.scatter(own.prediction, own.rating, s=12, alpha=0.6, linewidths=0)
            text = f"{', '.join(map(str, score[by]))}\nr = {score.r:.3f}"
            text += "" if np.isnan(score.low) else f" [{score.low:.2f}, {score.high:.2f}]"
            text += "" if np.isnan(score.ceiling) else f", ceiling {score.ceiling:.2f}"
            axes.set(title=text, xlabel="model", ylabel="people")
    return save_picture(figure, out)
