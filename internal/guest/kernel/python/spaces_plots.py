"""The runner's matplotlib backend, whose show makes a result of each figure."""

import spaces_display
from matplotlib.backends.backend_agg import FigureCanvasAgg

FigureCanvas = FigureCanvasAgg


def show(*_arguments: object, **_options: object) -> None:
    spaces_display.show_figures()
