"""The live view on a terminal."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from condorcap.report.live import Interval, screen_lines

_STYLES = {"^ERROR": "bold red", "^WARNING": "bold yellow", "^(Network|This host|Capture)": "bold"}


@contextmanager
def screen() -> Iterator[Callable[[Interval], None]]:
    """Takes over the terminal, and gives the function that draws on it."""
    console = Console()
    with console.screen() as page:
        yield lambda interval: page.update(_text(screen_lines(interval, console.height)))


def rehearse() -> None:
    """Rich loads its tables of character widths only when it first needs them."""
    console = Console()
    with console.capture():
        console.print(_text(["ERROR \N{SNOWMAN} \N{HIRAGANA LETTER A}"]))


def _text(lines: list[str]) -> Text:
    text = Text("\n".join(lines), no_wrap=True, overflow="ellipsis")
    for pattern, style in _STYLES.items():
        text.highlight_regex(f"(?m){pattern}", style)
    return text
