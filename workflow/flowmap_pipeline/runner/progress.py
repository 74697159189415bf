"""How far a run has come: a bar on a terminal or in a notebook, and plain lines elsewhere."""

import sys
import time
from typing import Self


class Progress:
    def __init__(self, total: int, *, shown: bool = True) -> None:
        self.total, self.done, self.began, self.bar = total, 0, time.monotonic(), None
        self.shown, self.named = shown, {""}
        if shown and (sys.stderr.isatty() or "ipykernel" in sys.modules):
            from tqdm import tqdm

            self.bar = tqdm(total=total, bar_format="{bar:20} {n}/{total} [{elapsed}] {desc}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()

    def start(self, name: str) -> None:
        words = name.replace("_", " ")
        if self.bar is not None:
            self.bar.set_description_str(words)
        elif self.shown and name not in self.named:  # one line for all the jobs of a kind
            self.named.add(name)
            seconds = time.monotonic() - self.began
            print(f"[{self.done + 1}/{self.total}, {seconds:.0f} s] {words}", file=sys.stderr)

    def finish(self) -> None:
        self.done += 1
        if self.bar is not None:
            self.bar.update()
