"""An R process that holds the data, so that only its fits are timed."""

import os
import subprocess
import tempfile
from functools import partial

import numpy as np
import pandas as pd

# Each line in is evaluated, and answered by a line with its value if that is numbers.
_LOOP = """
input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  answer <- suppressWarnings(suppressMessages(eval(str2lang(line))))
  cat(if (is.numeric(answer)) sprintf("%.17g", answer), fill = 1e9)
  flush(stdout())
}"""


def _vector(texts):
    return f"c({', '.join(map(repr, texts))})"


class R:
    def __init__(self, *packages):
        command = [os.environ.get("RSCRIPT", "Rscript"), "-e", _LOOP]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(command, text=True, bufsize=1, **pipes)
        for package in packages:
            self.run(f"library({package})")
        if "fixest" in packages:
            self.run(f"setFixest_nthreads({len(os.sched_getaffinity(0))}); setFixest_notes(FALSE)")

    def evaluate(self, code):
        """The code's numbers, or None if it gives anything else."""
        print(f"{{ {code} }}", file=self._process.stdin)
        line = self._process.stdout.readline()
        if not line:
            raise RuntimeError(f"R stopped at {code}")
        return [float(cell) for cell in line.split()] or None

    def run(self, code):
        self.evaluate(f"{code}; NULL")

    def job(self, code):
        return partial(self.evaluate, code)

    def send(self, name, values):
        """A vector or a matrix of numbers."""
        with tempfile.NamedTemporaryFile() as file:
            np.asarray(values, float).T.tofile(file.name)
            cells = f'readBin("{file.name}", "double", {values.size})'
            self.run(
                f"{name} <- {f'matrix({cells}, {len(values)})' if values.ndim == 2 else cells}"
            )

    def send_frame(self, frame):
        """A pandas frame becomes `d`, with its text as factors."""
        self.run(f"d <- data.frame(row.names = seq_len({len(frame)}))")
        for name, column in frame.select_dtypes(exclude="datetime").items():
            if pd.api.types.is_numeric_dtype(column):
                self.send(f"d${name}", column)
                if pd.api.types.is_integer_dtype(column):
                    self.run(f"d${name} <- as.integer(d${name})")
            else:
                codes, levels = pd.factorize(column, sort=True)
                self.send(f"d${name}", codes)
                self.run(f"d${name} <- factor(as.integer(d${name}), labels = {_vector(levels)})")
        self.run("rownames(d) <- NULL")
