"""Figures, drawn without pyplot, a display or any change to matplotlib's global state."""

from sumsq.views.coefficients_plot import coefficients_figure
from sumsq.views.diagnostics_plot import diagnostics_figure
from sumsq.views.figure_files import check_figure_path, save_figure
from sumsq.views.fit_plot import fit_figure

__all__ = [
    "check_figure_path",
    "coefficients_figure",
    "diagnostics_figure",
    "fit_figure",
    "save_figure",
]
