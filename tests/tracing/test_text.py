"""A traced value has no text, except in a message."""

# ruff: noqa: UP031, UP032

import dataclasses
import logging
import sys
import warnings

import numpy as np
import pytest
from support.harness import check

import ixir as ix

X = np.array([3000, 12, 121, 7, 10, 45])
LOG = logging.getLogger(__name__)


@dataclasses.dataclass
class Boxed:
    item: object


class Named:
    def __init__(self, item):
        self.item = item

    def __str__(self):
        return f"number {self.item}"


class Diverged(Exception):
    def __init__(self, loss):
        super().__init__(f"the loss is {loss}")


def palindromes(x):
    count = 0
    for item in x:
        digits = str(item)
        if digits == digits[::-1]:
            count += 1
    return count


def caught_message(x):
    try:
        raise Diverged(x[0])
    except Diverged as error:
        return len(str(error))


def printed_and_read(x):
    class Stream:
        text = ""

        def write(self, text):
            self.text += text

    print(x[0], file=(stream := Stream()))
    return len(stream.text)


def signs(x):
    text = ""
    for item in np.tile(x, 2):
        text += "+" if item > 0 else "-"
    return text


@pytest.mark.parametrize(
    "function",
    [
        palindromes,
        caught_message,
        printed_and_read,
        signs,
        lambda x: len(str(int(x[0]))),
        lambda x: len(repr(x)),
        lambda x: {"class0": 10}.get(f"class{x.argmax()}", -1),
        lambda x: "3" in format(x[0], "d"),
        lambda x: str(x[3]) in "1234567",
        lambda x: str(x[3]) in ("7", "8"),
        lambda x: ("%d" % x[0]).count("0"),
        lambda x: "{}".format(x[0]).startswith("3"),
        lambda x: "".join(map(str, x)).upper() == "A",
        lambda x: sum(map(len, map(str, x))),
        lambda x: sorted(x, key=str)[0],
        lambda x: int(str(x[0])[::-1]),
        lambda x: len(str([x[0]])),
        lambda x: len(repr(Boxed(x[0]))),
        lambda x: len(str(Named(x[0]))),
        lambda x: len(x[0].__str__()),
        lambda x: len(str(x[x > 9].tolist())),
        lambda x: len(str(x[0] if x[1] > 0 else None)),
        lambda x: getattr(Boxed, f"field{x[0]}", None),
        lambda x: "a-b".split(str(x[0])),
        eval("lambda x: len(f'{x[0]}')"),
        eval("lambda x: [set().add(str(x[0]))]"),
    ],
)
def test_reading_it_is_refused(function):
    with pytest.raises(ix.TraceError):
        ix.jit(function)(X)


def test_what_is_known_has_its_real_text():
    def function(x, rate):
        table = {f"w{k}": k for k in range(8)}
        for k in range(8):
            x[0] += table[f"w{k}"] + table["w%d" % k] + table["w" + str(k)]
        return (
            f"{rate:>8.2f} {rate!r}",
            "%5.1f%%" % rate,
            repr(np.arange(3)),
            str(np.ones(2)[0]),
            f"{np.arange(3)[1]:03}",
        )

    check(function, X, 1.5)


def messages(x):
    line = f"first {x[0]:5d}, " + str(x[1]) + ", %.2f" % x[2] + ", {}".format(x)
    print(line.strip(), Named(x[0]), " ".join(str(item) for item in x[:2]))
    sys.stdout.write(f"{x[0]}\n")
    LOG.warning("logged %s and %s", x[0], line)
    LOG.error(line)
    warnings.warn(line, stacklevel=1)


def test_logs_show_types_and_name_the_users_line(capsys, caplog):
    with pytest.warns(UserWarning, match=r"first <ixir traced i64\[\]>") as warned:
        ix.jit(messages)(X)
    assert capsys.readouterr().out.startswith("first  3000, 12, 121.00, [3000")
    assert [record.funcName for record in caplog.records] == ["messages"] * 2
    assert caplog.messages[1].startswith("first <ixir traced") and warned[0].filename == __file__


def raises_later(x):
    if x[0] > 0:
        message = f"bad value {x[0]:.1f}"
        raise ValueError(message)


def raises_at_once(x):
    raise ValueError("bad value " + str(x[0]))


def asserts(x):
    assert x[0] < 0, "bad value %d" % x[0]


def own_class(x):
    for item in x:
        if item > 0:
            raise Diverged(item / 2)


@pytest.mark.parametrize("function", [raises_later, raises_at_once, asserts, own_class])
def test_an_exception_has_its_message(function):
    with pytest.raises((ValueError, AssertionError, Diverged), match=r"(bad value|the loss is) <ixir traced") as caught:
        ix.jit(function)(X)
    assert isinstance(caught.value.args[0], str)


def test_messages_work_without_source(capsys):
    namespace = {"LOG": LOG}
    exec("def f(x):\n print(f'a {x[0]}', x)\n LOG.error('b %s', x)\n raise KeyError(f'c {x[0]}')", namespace)
    with pytest.raises(KeyError, match="c <ixir"):
        ix.jit(namespace["f"])(X)
    assert capsys.readouterr().out.startswith("a 3000")
