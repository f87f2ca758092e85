"""Where a row lies in a file."""


class FilePlace(str):
    """Reads "line 5 of 'a.csv'" in a message. A figure takes its parts, to label a point 5."""

    number: int
    numbering: str  # what the number is, as in "line of 'a.csv'"

    @classmethod
    def of(cls, unit: str, number: int, table: str) -> "FilePlace":
        place = cls(f"{unit} {number} of {table}")
        place.number, place.numbering = number, f"{unit} of {table}"
        return place
