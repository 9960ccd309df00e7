"""Run Graphviz in a subprocess, because it corrupts its memory on some graphs.

Run as a script, this file is that subprocess: it answers each line of JSON with one line, until end of input.
"""

import atexit
import faulthandler
import json
import sys
from contextlib import suppress
from functools import cache, lru_cache
from subprocess import DEVNULL, PIPE, Popen
from threading import Lock
from typing import Any, NamedTuple

lazy from pygraphviz import AGraph

_TIMEOUT_SECONDS = 15
_LOCK = Lock()


class Layout(NamedTuple):
    svg: str
    geometry: dict[str, Any]  # Graphviz's json0


@lru_cache(maxsize=256)
def compute_layout(dot: str) -> Layout | None:
    """Return the layout of `dot`, or None if Graphviz crashes, times out or omits an edge."""
    with _LOCK:
        process, layout = _get_layout_process(), None
        try:
            layout = _request_layout(process, dot)
        finally:
            if layout is None:  # also after an interrupt, or the pending response would answer the next request
                _stop_process(process)
                _get_layout_process.cache_clear()
        return layout


def _request_layout(process: Popen[str], dot: str) -> Layout | None:
    assert process.stdin and process.stdout
    try:
        print(json.dumps(dot), file=process.stdin, flush=True)
        layout = Layout(*json.loads(process.stdout.readline()))
    except OSError, json.JSONDecodeError:
        return None
    is_complete = all("pos" in edge and ("lp" in edge or not edge.get("label")) for edge in layout.geometry["edges"])
    return layout if is_complete else None


@cache
def _get_layout_process() -> Popen[str]:
    command = [sys.executable, "-P", "-X", "lazy_imports=all", __file__]
    process = Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, text=True)
    atexit.register(_stop_process, process)
    return process


def _stop_process(process: Popen[str]) -> None:
    with suppress(OSError), process:
        process.kill()


def _serve_requests() -> None:

    for line in sys.stdin:
        faulthandler.dump_traceback_later(_TIMEOUT_SECONDS, exit=True)  # unlike a signal handler, this ends a loop in C
        svg, layout = (
            AGraph(string=json.loads(line)).draw(format=output_format, prog="dot") for output_format in ("svg", "json0")
        )
        faulthandler.cancel_dump_traceback_later()
        drawing = svg[svg.index(b"<svg") :].decode()  # the prologue names Graphviz's version
        print(json.dumps([drawing, json.loads(layout)]), flush=True)


if __name__ == "__main__":
    _serve_requests()
