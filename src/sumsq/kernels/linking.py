"""A Numba pipeline for functions that are only ever linked into others.

Numba would optimise each one and generate its machine code, and then do both again in every
caller. Leaving it all to the kernel saves about a quarter of a first run.
"""

from typing import Any

from numba.core import codegen, compiler


class _LinkedOnly(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        """Left to the kernel that links this."""

    def _finalize_final_module(self) -> None:
        self._finalized = True  # or the next call would finalise again
        self._get_module_for_linking()  # Numba keeps this copy for the callers
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"  # so LLVM generates no code for it
        super()._finalize_final_module()


class LinkingPipeline(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkedOnly(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
