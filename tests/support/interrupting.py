"""Ctrl-C at a chosen moment of a call. A moment is where Python looks for signals: a call's start, or C's return."""

import collections
import contextlib
import signal
import sys
import threading

import pytest


def _place(frame, event, callee):
    """Tells moments apart by their code. Every `with` shares contextlib's, so there the caller's line counts too."""
    user = frame.f_back if frame.f_globals is vars(contextlib) else frame
    return frame.f_code, event, getattr(callee, "__name__", None), user.f_code, user.f_lineno


@contextlib.contextmanager
def _profiled(visit):
    def profile(frame, event, callee):
        if event in ("call", "c_return") and frame.f_globals is not globals():
            visit(_place(frame, event, callee))

    threading.setprofile(profile)
    try:
        yield profile
    finally:
        threading.setprofile(None)


def _run(call, visit):
    with _profiled(visit) as profile:
        sys.setprofile(profile)
        try:
            call()
        finally:
            sys.setprofile(None)


def moments(call):
    """The first and the last visit to each place in the code that the call reaches."""
    visits = collections.Counter()
    _run(call, lambda place: visits.update([place]))
    return [(place, visit) for place, count in visits.items() for visit in sorted({1, count})]


def interrupt(call, moment, number=signal.SIGINT, expected=KeyboardInterrupt):
    """Send a real signal at that moment, and require its exception. Gives that, or None if the moment never came."""
    target, remaining = moment

    def visit(place):
        nonlocal remaining
        if place == target and (remaining := remaining - 1) == 0:
            signal.pthread_kill(threading.main_thread().ident, number)
            if threading.current_thread() is not threading.main_thread():
                threading.Event().wait(0.01)  # lets the main thread handle it

    try:
        _run(call, visit)
    except expected as error:
        return error
    except BaseException as error:
        error.add_note(f"after a signal at {moment}")
        raise
    if remaining <= 0:
        pytest.fail(f"a signal at {moment} was lost")
    return None
