"""The scikit-learn estimator, against the one that it replaces."""

from measure import Task
from samples import data, frame_of, shape
from sklearn import linear_model

from sumsq.sklearn import LinearRegression


def estimator():
    for rows, columns, as_frame, goal in [
        (100, 3, False, 5),
        (2 * 10**6, 10, False, 15),
        (100, 3, True, 2),
        (2 * 10**5, 30, True, 2),
    ]:
        X, y = data(rows, columns)
        X = frame_of(X, y).drop("y").to_pandas() if as_frame else X
        yield Task(
            f"estimator {'on pandas ' * as_frame}{shape(rows, columns)}",
            lambda X=X, y=y: LinearRegression().fit(X, y).coef_,
            {"scikit-learn": lambda X=X, y=y: linear_model.LinearRegression().fit(X, y).coef_},
            goal,
        )
