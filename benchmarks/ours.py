"""sumsq's side of a task. It always computes the standard errors."""

import sumsq


def coefficients(*arguments, **options):
    def job():
        fit = sumsq.fit(*arguments, **options)
        return (fit.coef, fit.se)[0]

    return job


def errors(*arguments, **options):
    return lambda: sumsq.fit(*arguments, **options).se
