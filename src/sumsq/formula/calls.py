"""Reading the arguments of a call, as its function's parameters describe them."""

from collections.abc import Callable

from sumsq.errors import SumsqError
from sumsq.formula.constants import read_list, read_scalar
from sumsq.formula.function_registry import FUNCTIONS, Function, Parameter
from sumsq.formula.tokens import Cursor, Token
from sumsq.formula.tree import Call, Constant, Node

ReadExpression = Callable[[], Node]


def read_call(function: Function, cursor: Cursor, read_expression: ReadExpression) -> Call:
    """Read the brackets that follow a function's name, which is the last token taken."""
    name = cursor.last
    bracket = cursor.open_bracket()
    unfilled = list(function.parameters)
    operands: list[Node] = []
    constants: dict[str, Constant] = {}
    given: set[str] = set()
    while cursor.next.kind not in (")", "end"):
        first = cursor.next
        keyword = _accept_keyword(function, cursor, unfilled)
        if not (keyword or unfilled):
            raise cursor.error(
                f"This is one argument too many. Write {function.signature()}.", first
            )
        parameter = keyword or unfilled[0]
        argument: Node | Constant | None = None
        if parameter.is_category and cursor.is_at_call("C", *FUNCTIONS["C"].aliases):
            inner = read_call(FUNCTIONS[cursor.take().value], cursor, read_expression)
            argument, constants = inner.operands[0], constants | dict(inner.constants)
        elif keyword or not parameter.keyword_only:
            argument = _argument(parameter, cursor, read_expression)
        if argument is None or not parameter.accepts(argument):
            raise _wrong_argument(function, parameter, cursor, first)
        if isinstance(argument, Node):
            operands.append(argument)
        else:
            constants[parameter.name] = argument
        given.add(parameter.name)
        if not parameter.repeats:
            unfilled.remove(parameter)
        if not cursor.accept(","):
            break
    cursor.close_bracket(bracket)
    for parameter in unfilled:
        if parameter.required and parameter.name not in given:
            raise _wrong_argument(function, parameter, cursor, name)
    # In the order of the parameters, so that the order of keywords makes no second term.
    in_order = [each.name for each in function.parameters if each.name in constants]
    if len(in_order) < len(constants):
        raise cursor.error_since(
            f"{function.name}() takes plain columns. Remove the options.", name
        )
    call = Call(function.name, tuple(operands), tuple((key, constants[key]) for key in in_order))
    if objection := function.objection(call):
        raise cursor.error_since(objection, name)
    return call


def _accept_keyword(
    function: Function, cursor: Cursor, unfilled: list[Parameter]
) -> Parameter | None:
    """The parameter that the next argument names, if it names one."""
    if cursor.after_next.kind != "=" or cursor.next.kind != "name":
        return None
    keyword = cursor.take()
    cursor.take()
    for parameter in unfilled:
        is_in_turn = parameter.is_constant or parameter is unfilled[0]
        if is_in_turn and keyword.value in (parameter.name, *parameter.aliases):
            return parameter
    remedy = (
        "Write == to compare." if function.takes_condition else f"Write {function.signature()}."
    )
    raise cursor.error(f"{function.name}() takes no '{keyword.value[:60]}' here. {remedy}", keyword)


def _argument(
    parameter: Parameter, cursor: Cursor, read_expression: ReadExpression
) -> Node | Constant | None:
    if parameter.is_quoted_column:
        if cursor.next.kind != "text":
            return None
        cursor.next = cursor.next._replace(kind="quoted")  # as if it stood in backticks
    if not parameter.is_constant:
        return read_expression()
    if parameter.read:
        return parameter.read(cursor, read_expression)
    if not parameter.takes_list:
        return read_scalar(cursor, read_expression)
    items = read_list(cursor, read_expression)
    return items[0] if len(items) == 1 else items or None


def _wrong_argument(
    function: Function, parameter: Parameter, cursor: Cursor, first: Token
) -> SumsqError:
    message = parameter.remedy or (
        f"The argument '{parameter.name}' is missing or wrong. Write {function.signature()}."
    )
    return cursor.error_since(message, first)
