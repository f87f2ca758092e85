"""An R process that holds the data, so that only its fits are timed."""

import os
import subprocess
import tempfile


class R:
    def __init__(self, setup):
        script = 'input <- file("stdin", "r"); while (length(line <- readLines(input, 1))) { eval(str2lang(line)); cat("\\n"); flush(stdout()) }'  # noqa: E501
        command = [os.environ.get("RSCRIPT", "Rscript"), "-e", script]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(command, text=True, bufsize=1, **pipes)
        self.run(setup)

    def run(self, code):
        print(f"{{ {code} }}", file=self._process.stdin)
        if not self._process.stdout.readline():
            raise RuntimeError(f"R stopped at {code}")

    def send(self, name, matrix):
        with tempfile.NamedTemporaryFile() as file:
            matrix.T.tofile(file.name)
            cells = f'readBin("{file.name}", "double", {matrix.size})'
            self.run(f"{name} <- matrix({cells}, {len(matrix)})")
