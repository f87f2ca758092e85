"""Figures, drawn without pyplot, a display or any change to matplotlib's global state."""

from sumsq.views.figure_files import check_figure_path, save_figure
from sumsq.views.figures.coefficients_plot import coefficients_figure, terms_to_plot
from sumsq.views.figures.diagnostics_plot import diagnostics_figure
from sumsq.views.figures.fit_plot import fit_figure
from sumsq.views.figures.many_fits_plot import many_fits_figure
from sumsq.views.figures.path_plot import ErrorCurve, path_figure
from sumsq.views.figures.predictors import is_data

__all__ = [
    "ErrorCurve",
    "check_figure_path",
    "coefficients_figure",
    "diagnostics_figure",
    "fit_figure",
    "is_data",
    "many_fits_figure",
    "path_figure",
    "save_figure",
    "terms_to_plot",
]
