"""Random inputs to the parsers and the loader. Each must give a result, or a SumsqError.

A case takes a seeded generator and a folder. It yields its input, and then the calls to make.
"""

import functools
from pathlib import Path

from fitting.models.record import DATA
from fuzzing import samples
from fuzzing.damage import damaged
from fuzzing.texts import Grammar, mutated

import sumsq

_MODELS = Path(__file__).parents[1] / "fitting" / "models"
_RELEASED = sorted(_MODELS.glob("**/*.json"))
_OPTIONS = [{}, {}, {}, {"exact": True}, {"order": "t", "panel": "g"}, {"order": "d"}]


def _perhaps_mutated(random, text):
    return mutated(random, text) if random.random() < 0.3 else text


def _fit_and_use(random, folder, formula, **options):
    options |= random.choice(_OPTIONS)
    data, fits = samples.table(random.choice(["pandas", "polars"])), []
    yield formula, options
    yield lambda: fits.append(sumsq.fit(formula, data, **options))
    for fit in fits:
        yield fit.__repr__
        yield functools.partial(fit.predict, data)
        yield from (fit.slopes, fit.anova)
        yield functools.partial(_save_and_load, fit, folder / "model.json")


def _save_and_load(fit, path):
    fit.save(path)
    try:
        assert sumsq.load(path).names == fit.names
    except sumsq.SumsqError as error:
        raise AssertionError("What was saved must load.") from error


def formula(random, folder):
    text = Grammar(random, samples.table().columns[1:]).formula()
    return _fit_and_use(random, folder, _perhaps_mutated(random, text))


def where(random, folder):
    text = Grammar(random, samples.table().columns).condition()
    return _fit_and_use(random, folder, "y ~ x", where=_perhaps_mutated(random, text))


def hypothesis(random, folder):
    kind = random.choice(samples.KINDS_OF_FIT)
    fit = samples.fitted(kind)
    grammar = Grammar(random, fit.names)
    text = random.choice([grammar.hypothesis, grammar.arithmetic, grammar.term])()
    text = _perhaps_mutated(random, text.replace("`", random.choice(["`", ""])))
    yield kind, text
    yield lambda: repr(fit.test(text))
    yield lambda: repr(fit.test([text, fit.names[-1]]))
    yield lambda: repr(fit.estimate(text))
    yield lambda: fit[text]
    yield lambda: repr(sumsq.compare([fit], keep=text))


@functools.cache
def _saved(kind, folder):
    samples.fitted(kind).save(folder / "whole.json")
    return (folder / "whole.json").read_bytes()


def model(random, folder):
    if random.random() < 0.2:
        kind, new = random.choice(_RELEASED), DATA
        whole = kind.read_bytes()
    else:
        kind, new = random.choice(samples.KINDS), samples.table()
        whole = _saved(kind, folder)
    data, change = damaged(random, whole)
    path, loaded = folder / "model.json", []
    path.write_bytes(data)
    yield kind, change
    yield lambda: loaded.append(sumsq.load(path))
    for fit in loaded:
        yield from (fit.__repr__, fit.table, fit.to_dict, functools.partial(fit.predict, new))
        yield functools.partial(fit.save, path)
        if isinstance(fit, sumsq.Fits):
            yield functools.partial(fit.average, lags=0)
            continue
        yield functools.partial(fit.predict, new, interval="prediction")
        for name in fit.names[-1:]:
            yield from (functools.partial(ask, name) for ask in (fit.test, fit.estimate))
        yield from (fit.anova, fit.vif, fit.effects, fit.iv_tests, fit.anderson_rubin)


CASES = {case.__name__: case for case in (formula, where, hypothesis, model)}
