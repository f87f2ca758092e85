"""Reading the arguments of a call, as its function's parameters describe them."""

from collections.abc import Callable, Sequence

from sumsq.errors import SumsqError
from sumsq.formula.function_registry import Function, Parameter
from sumsq.formula.tokens import Cursor, Token
from sumsq.formula.tree import Call, Constant, Node, Number, Scalar

_BOOLEANS = {"TRUE": True, "True": True, "T": True, "FALSE": False, "False": False, "F": False}


def read_call(function: Function, cursor: Cursor, read_expression: Callable[[], Node]) -> Call:
    """Read the brackets that follow a function's name, which is the last token taken."""
    name = cursor.last
    bracket = cursor.open_bracket()
    unfilled = list(function.parameters)
    arguments: dict[str, Node | Constant] = {}
    while unfilled:
        first = cursor.next
        keyword = _accept_keyword(cursor, unfilled)
        parameter = keyword or unfilled[0]
        argument: Node | Constant | None
        if not parameter.is_constant:
            argument = read_expression()
        elif keyword and parameter.takes_list:
            argument = _scalar_or_list(cursor, read_expression)
        elif keyword or not parameter.keyword_only:
            argument = _scalar(cursor, read_expression)
        else:
            argument = None
        if argument is None or not parameter.accepts(argument):
            raise _wrong_argument(function, parameter, cursor, first)
        arguments[parameter.name] = argument
        unfilled.remove(parameter)
        if unfilled and not cursor.accept(","):
            break
    for parameter in unfilled:
        if parameter.required:
            raise _wrong_argument(function, parameter, cursor, name)
    cursor.close_bracket(bracket)
    return _call(function, arguments)


def _accept_keyword(cursor: Cursor, unfilled: Sequence[Parameter]) -> Parameter | None:
    """The parameter that the next argument names, if it names one."""
    if cursor.after_next.kind not in ("=", "text"):
        return None
    for parameter in unfilled:
        if parameter.is_constant and parameter.name == cursor.next.value:
            cursor.take()
            cursor.accept("=")
            return parameter
    return None


def _scalar_or_list(cursor: Cursor, read_expression: Callable[[], Node]) -> Constant | None:
    """A list is R's c(1, 2) or Python's [1, 2]. One of a single item is that item."""
    if cursor.next[:2] == ("name", "c") and cursor.after_next.kind == "(":
        cursor.take()
    elif cursor.next.kind != "[":
        return _scalar(cursor, read_expression)
    closing = ")" if cursor.take().kind == "(" else "]"
    items = []
    while (item := _scalar(cursor, read_expression)) is not None:
        items.append(item)
        if cursor.accept(closing):
            return tuple(items) if len(items) > 1 else item
        if not cursor.accept(","):
            break
    return None


def _scalar(cursor: Cursor, read_expression: Callable[[], Node]) -> Scalar | None:
    """Text, TRUE or FALSE, or a number. None if anything else is next."""
    if cursor.next.kind == "text":
        return cursor.take().value
    if cursor.next.value in _BOOLEANS:
        return _BOOLEANS[cursor.take().value]
    if cursor.next.kind in ("number", "-"):
        node = read_expression()
        if isinstance(node, Number):
            return node.value
    return None


def _call(function: Function, arguments: dict[str, Node | Constant]) -> Call:
    """In the order of the parameters, so that the order of keywords makes no second term."""
    operands: list[Node] = []
    constants: list[tuple[str, Constant]] = []
    for parameter in function.parameters:
        argument = arguments.get(parameter.name)
        if isinstance(argument, Node):
            operands.append(argument)
        elif argument is not None:
            constants.append((parameter.name, argument))
    return Call(function.name, tuple(operands), tuple(constants))


def _wrong_argument(
    function: Function, parameter: Parameter, cursor: Cursor, first: Token
) -> SumsqError:
    message = parameter.remedy or (
        f"The argument '{parameter.name}' is missing or wrong. Write {function.signature()}."
    )
    return cursor.error_since(message, first)
