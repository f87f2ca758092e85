"""From a model and a source to a design: lags first, then where=, then whatever must be learned."""

from sumsq.design.design import Design
from sumsq.design.reader import Reader, reader_for
from sumsq.design.roles import Roles
from sumsq.errors import warn
from sumsq.sources.base import Source


def prepared_design(reader: Reader, source: Source, threads: int | None) -> Design:
    """What a fit has already learned is kept. Lags reach rows that where= leaves out."""
    roles = reader.roles
    if reader.needs.lags:
        if reader.formula.absorbed and not (roles.panel or roles.order or reader.formula.is_fitted):
            warn(
                "The lags follow the rows, and so run on from one level of an effect into the "
                "next. For lags within each unit, pass panel= and order=."
            )
        roles = _with_time_step(roles, source, threads)
        source = with_lags(reader, source, roles)
    if roles.where is not None:
        from sumsq.design.learning import learned_condition
        from sumsq.design.selection import Selection

        where = learned_condition(roles.where, source, threads)
        roles, source = roles._replace(where=where), Selection(source, where)
    design = Design(
        reader if roles == reader.roles else reader_for(reader.formula, roles), source, threads
    )
    if design.reader.needs.to_learn:
        from sumsq.design.learning import learned_design

        return learned_design(design)
    return design


def with_lags(reader: Reader, source: Source, roles: Roles) -> Source:
    from sumsq.design.lags import WithLags

    return WithLags(source, reader.needs.lags, roles)


def _with_time_step(roles: Roles, source: Source, threads: int | None) -> Roles:
    from sumsq.design.time_order import check_given_order
    from sumsq.design.time_steps import find_time_step

    if roles.order is not None:
        return roles._replace(
            time_step=roles.time_step or find_time_step(source, roles.order, threads)
        )
    if not (roles.panel or roles.keys) and source.has_row_order():
        check_given_order(source)
    return roles
