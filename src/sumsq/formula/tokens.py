"""Splitting text into tokens, stepping through them, and pointing at one in an error."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from sumsq import limits
from sumsq.errors import SumsqError
from sumsq.formula.habits import advice_on_sign
from sumsq.typeset import cell_width

# All of Unicode past ASCII counts as a letter, since \w leaves out combining marks.
LETTER = r"(?:[\w.]|[^\x00-\x7f\s])"
NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_TEXT = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
TOKEN = re.compile(
    rf"""(?P<number>{NUMBER})
    | (?P<name>(?:[a-z]++::)?(?!\.(?!{LETTER})){LETTER}+)  # but a lone dot is a sign
    | (?P<quoted>`(?:[^`\\]|\\.)*+`)
    | (?P<unclosed>`.*)
    | (?P<text>(?<!{LETTER}){_TEXT})  # after a letter, a quote is an apostrophe
    | \*\* | [=!<>]= | <> | && | %in% | %/?% | \S""",
    re.VERBOSE | re.DOTALL,
)

_SYNONYMS = {"**": "^", "<>": "!=", "&&": "&"}
_OPENING, _CLOSING = ("(", "["), (")", "]")
_CONTEXT = 35  # characters shown on each side of a mistake


class Token(NamedTuple):
    kind: str  # a group of TOKEN, "end", or the sign itself
    value: str
    start: int
    stop: int


def token_of(match: re.Match[str]) -> Token:
    kind, value = match.lastgroup, match[0]
    if kind is None:
        kind = _SYNONYMS.get(value, value)
    elif kind in ("quoted", "text"):
        value = _unquoted(value)
    return Token(kind, value, match.start(), match.end())


def tokenize(text: str) -> list[Token]:
    return list(map(token_of, TOKEN.finditer(text)))


def quoted(text: str, mark: str = "`") -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark


def _unquoted(text: str) -> str:
    mark, inside = text[0], text[1:-1]
    return re.sub(rf"\\([\\{mark}])", r"\1", inside)


def quoted_if_needed(name: str) -> str:
    return name if is_plain(name) else quoted(name)


def is_plain(name: str) -> bool:
    """Whether a name can be written without backticks."""
    match = TOKEN.match(name)
    is_name = match is not None and match.lastgroup == "name" and match.end() == len(name)
    return is_name and "::" not in name


def unquoted_column(
    text: str, tokens: list[Token], columns: Iterable[str]
) -> tuple[Token, Token] | None:
    """The first and last of some tokens that together spell a column, as a-b might."""
    if not {"`", '"', "'"}.isdisjoint(text):
        text = TOKEN.sub(_blank_if_quoted, text)
    suspects = [name for name in columns if name in text and "`" not in name and not is_plain(name)]
    if not suspects:
        return None
    starts = {token.start: place for place, token in enumerate(tokens)}
    stops = {token.stop: place for place, token in enumerate(tokens)}
    columns_before = list(accumulate(_are_columns(tokens), initial=0))
    for name in sorted(suspects, key=len, reverse=True):
        for match in re.finditer(re.escape(name), text):
            first, last = starts.get(match.start()), stops.get(match.end())
            if first is None or last is None:
                continue
            # The remedy is to quote the columns among these tokens, so there must be one.
            # Columns named `0` or `log(` therefore leave 0 and log( their usual meanings.
            if columns_before[first] < columns_before[last + 1]:
                return tokens[first], tokens[last]
    return None


def _blank_if_quoted(match: re.Match[str]) -> str:
    return "`" * len(match[0]) if match.lastgroup in ("quoted", "text") else match[0]


def _are_columns(tokens: list[Token]) -> list[bool]:
    """For each token, whether it is a bare name that is neither a function nor a keyword."""
    kinds = [token.kind for token in tokens]
    return [
        kind == "name" and following not in ("(", "=")
        for kind, following in pairwise([*kinds, "end"])
    ]


def require_short(text: object, what: str, longest: float = limits.FORMULA_CHARACTERS) -> None:
    if not isinstance(text, str):
        raise SumsqError(f"The {what} is of type {type(text).__name__}. Give it as text.")
    if len(text) > longest:
        raise SumsqError(
            f"The {what} has {len(text):,} characters, and the limit is {longest:,}. "
            "Use shorter names or fewer terms."
        )
    if not text.isascii() and (half := re.search(r"[\ud800-\udfff]", text)):
        raise SumsqError(
            f"The {what} holds {shown(half[0])}, which is no character. It was probably read in "
            "the wrong encoding, so type it again."
        )


def shown(text: str, most: int = 60) -> str:
    """Text that is short, and safe to print on a terminal."""
    text = text if len(text) <= most else text[:most] + "…"
    return "".join(sign if sign.isprintable() else repr(sign)[1:-1] for sign in text)


class Cursor:
    """A place in the tokens of a text, between `last`, just taken, and `next`."""

    def __init__(
        self,
        text: str,
        tokens: list[Token],
        deepest: int = limits.FORMULA_DEPTH,
        columns: Sequence[str] = (),
    ) -> None:
        """`columns` are those that an error may advise putting in backticks."""
        self.text = text
        self._ahead = [Token("end", "", len(text), len(text)), *reversed(tokens)]
        self.next = self.last = self._ahead.pop()
        self._depth = self._values_in_ranges = 0
        self._deepest, self._columns = deepest, columns

    def over(self, tokens: list[Token]) -> "Cursor":
        """Another cursor on the same text, which ends where these tokens do."""
        cursor = Cursor(self.text, tokens, self._deepest, self._columns)
        cursor._ahead[0] = Token("end", "", tokens[-1].stop, tokens[-1].stop)
        return cursor

    def kinds_in_brackets(self) -> Iterator[str]:
        """Those of the tokens in the brackets that come next, but not in deeper ones."""
        depth = 1
        for token in reversed(self._ahead):
            depth += (token.kind in _OPENING) - (token.kind in _CLOSING)
            if not depth:
                return
            if depth == 1:
                yield token.kind

    def is_at_call(self, *names: str) -> bool:
        return self.next.kind == "name" and self.next.value in names and self.after_next.kind == "("

    @property
    def after_next(self) -> Token:
        return self._ahead[-1] if self._ahead else self.next

    def take(self) -> Token:
        self.last = self.next
        if self._ahead:
            self.next = self._ahead.pop()
        return self.last

    def accept(self, kind: str) -> Token | None:
        return self.take() if self.next.kind == kind else None

    def expect(self, kind: str, wanted: str) -> Token:
        if self.next.kind != kind:
            raise self.unexpected(wanted)
        return self.take()

    def descend(self) -> None:
        self._depth += 1
        if self._depth > self._deepest:
            raise self.too_deep(self.last)

    def ascend(self) -> None:
        self._depth -= 1

    def count_range(self, length: int) -> None:
        """Ranges such as 1:5000 may hold no more values than a text has room to write out."""
        self._values_in_ranges += length
        if self._values_in_ranges > limits.FORMULA_CHARACTERS:
            raise self.error(
                f"The ranges have over {limits.FORMULA_CHARACTERS:,} values in all. "
                "Compare with their ends instead, as in 1 <= x <= 5000.",
                self.last,
            )

    def open_bracket(self) -> Token:
        bracket = self.take()
        self.descend()
        return bracket

    def close_bracket(self, bracket: Token) -> None:
        if self.next.kind == "end":
            raise self.error("This bracket is never closed. Add the ')'.", bracket)
        self.expect(")", "an operator or ')'")
        self.ascend()

    def text_since(self, first: Token) -> str:
        """The text from a token to the last one taken, for a message."""
        return shown(self.text[first.start : self.last.stop])

    def too_deep(self, token: Token) -> SumsqError:
        return self.error(
            f"This is nested too deeply: the limit is {limits.FORMULA_DEPTH} levels. "
            "Compute the inner part as a column first.",
            token,
        )

    def unexpected(self, wanted: str) -> SumsqError:
        token = self.next
        if token.kind == "unclosed":
            return self.error("This backtick is never closed. Add one after the name.", token)
        if token.kind == "|" and self.last.kind in ("+", "-", "*", ":", "^") and not self._depth:
            return self.error(f"Expected {wanted} before this '|'. Add one.", token)
        if token.kind == "end":
            what = "This part" if self.text[token.stop :].strip() else "The text"
            return self.error(f"{what} ends too soon. Add {wanted}.", token)
        if token.kind == ")" and not self._depth:
            return self.error("This bracket was never opened. Remove it, or add the '('.", token)
        found = shown(self.text[token.start : token.stop])
        remedy = self.backticks(token) or advice_on_sign(token.kind) or "Correct or remove it."
        return self.error(f"Expected {wanted}, but found '{found}'. {remedy}", token)

    def backticks(self, token: Token) -> str:
        """Advice for a token that is part of a column's name, in any letter case; or nothing."""
        for column in self._columns:
            if column.strip() and not is_plain(column):
                spelling = r"\s*".join(map(re.escape, column.split()))
                for found in re.finditer(spelling, self.text, re.IGNORECASE):
                    if found.start() <= token.start < found.end() >= token.stop:
                        return f"For that column, write {shown(quoted(column))}, in backticks."
        return ""

    def error_since(self, message: str, first: Token) -> SumsqError:
        return self.error(message, first, self.last)

    def error(self, message: str, first: Token, last: Token | None = None) -> SumsqError:
        """The message, then the text with carets under the tokens from first to last."""
        start = first.start
        stop = first.stop if last is None else max(first.stop, last.stop)
        before = shown(self.text[max(0, start - _CONTEXT) : start])
        if start > _CONTEXT:
            before = "…" + before
        culprit = shown(self.text[start:stop])
        after = shown(self.text[stop:], _CONTEXT)
        carets = " " * cell_width(before) + "^" * max(1, cell_width(culprit))
        return SumsqError(f"{message}\n  {before}{culprit}{after}\n  {carets}")
