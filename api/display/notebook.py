"""A program in Jupyter: its picture beside its MLIR, as HTML that needs no script, style sheet or network."""

from __future__ import annotations

import re
from html import escape

from ixir.dialect_emitters.kernels.steps import KernelPlan
from ixir.display.diagram import diagram
from ixir.display.picture import svg
from ixir.frontend.ir.function import Function

_MOST_LINES, _LONGEST_LINE = 1500, 600
# The first pattern that fits gives a token its style.
_TOKENS = {
    r'"(?:\\.|[^"\\\n])*"': "color:#0a3069",
    r"\bixir\.\w+": "color:#9a6700;font-weight:bold",
    r"%[\w#-]+": "color:#953800",
    r"[#@^]\w+": "color:#8250df",
    r"\b(?:tensor|memref|vector)<(?:[^<>]|<[^<>]*>)*>|\b(?:[fi]|ui)\d+\b|\bindex\b": "color:#116329",
    r"\b[a-z]+(?:\.\w+)+|\b(?:module|return|ins|outs|attributes)\b": "color:#cf222e",
    r"-?\b\d[\w.]*(?:(?<=[eE])[+-]\d+)?": "color:#0550ae",
}
_TOKEN = re.compile("|".join(f"({pattern})" for pattern in _TOKENS))
_STYLES = list(_TOKENS.values())
# The colours are fixed, background too, so that they read the same in a dark theme.
_PANEL = "background:#fff;color:#1f2328;border:1px solid #d0d7de;border-radius:6px;margin:0;padding:8px"
_SCROLLING = "overflow:auto;max-height:720px;box-sizing:border-box"
_CODE = "font:12px/1.45 ui-monospace,Menlo,Consolas,monospace"


def html(heading: str, function: Function, plan: KernelPlan, mlir: str) -> str:
    return f"""<div style="display:flex;flex-wrap:wrap;gap:8px;align-items:flex-start;text-align:left">
<div style="flex:1 0 100%;{_CODE};font-weight:bold">{escape(heading)}</div>
<div style="flex:0 1 auto;max-width:60%;{_PANEL};{_SCROLLING}">{svg(diagram(function, plan))}</div>
<pre style="flex:1 1 18em;min-width:0;white-space:pre;{_CODE};{_PANEL};{_SCROLLING}">{highlight(_cut(mlir))}</pre>
</div>"""


def highlight(mlir: str) -> str:
    """Return MLIR as HTML, with its tokens coloured."""
    parts, end = [], 0
    for token in _TOKEN.finditer(mlir):
        style = _STYLES[(token.lastindex or 1) - 1]
        parts += [escape(mlir[end : token.start()]), f'<span style="{style}">{escape(token[0])}</span>']
        end = token.end()
    return "".join([*parts, escape(mlir[end:])])


def _cut(mlir: str) -> str:
    """Shorten a large module, since a notebook stores its outputs."""
    lines = mlir.splitlines()
    kept = [line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE] + " …" for line in lines[:_MOST_LINES]]
    if len(lines) > len(kept):
        kept.append(f"… and {len(lines) - len(kept)} more lines: see mlir()")
    return "\n".join(kept)
