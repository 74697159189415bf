"""Keeping users' files out of the way of the jobs."""

import filecmp
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.layouts import source_files
from flowmap_pipeline.runner.records import Ledger, Task, files_in
from flowmap_pipeline.runner.run import Run

FOLDER = "set_aside"


def refuse_outputs_as_inputs(run: Run, is_output: Callable[[Path], bool]) -> None:
    """`is_output` says whether a rule makes a path, which is given from the output folder."""
    folders = {folder.resolve(): folder.relative_to(run.outdir) for folder in own_folders(run)}
    for given in user_files(run):
        for path in {given.resolve(), given.parent.resolve() / given.name}:
            for parent in folders.keys() & set(path.parents):
                place = folders[parent] / path.relative_to(parent)
                if any(map(is_output, [place, *place.parents])):
                    raise InputError(
                        f"{given} is an input, but a run into {run.outdir} writes there too. "
                        "Copy it to another folder and name the copy, or choose another outdir."
                    )


def user_files(run: Run) -> list[Path]:
    named = [run.sheet, run.settings.geometry.new_cells, run.annotation]
    for sample in [] if run.is_toy else run.samples.values():
        named += [sample.path, *sample.metadata, *source_files(sample.path)]
    return [Path(path).expanduser() for path in named if path]


def own_folders(run: Run) -> dict[Path, str]:
    """The folder of each sample, library and cohort in the sheet, and the cohort that it serves."""
    found = {run.outdir / "cohorts" / name: name for name in run.cohorts}
    found |= {run.counted(name).parent: run.samples[name].cohort for name in run.library_of}
    return found | {run.outdir / "samples" / name: s.cohort for name, s in run.samples.items()}


class Safekeeping:
    """A file in the place of a result is moved for good. One that was added to a folder of results
    waits outside while that folder is made anew, and then goes back, even after a kill.
    """

    def __init__(self, outdir: Path) -> None:
        self.outdir, self.waiting = outdir, outdir / FOLDER / "waiting"
        self.kept = outdir / FOLDER / time.strftime("%Y-%m-%d_%H%M%S")
        self.moved: list[Path] = []
        self.replaceable: set[Path] = set()

    def clear(self, task: Task, ledger: Ledger) -> None:
        for path in ledger.foreign(task):
            place = path.relative_to(self.outdir)
            if ledger.inherited(task, path):
                self.replaceable.add(place)
            if path in task.outputs or (self.waiting / place).exists():
                self.keep(path, place)
            else:
                move(path, self.waiting / place)

    def keep(self, path: Path, place: Path) -> None:
        move(path, self.kept / place)
        self.moved.append(place)

    def give_back(self) -> None:
        for path in files_in([self.waiting]):
            home = self.outdir / (place := path.relative_to(self.waiting))
            if not home.exists():
                move(path, home)
            elif place in self.replaceable or filecmp.cmp(path, home, shallow=False):
                path.unlink()
            else:
                self.keep(path, place)
        for folder in [
            *sorted(self.waiting.rglob("*"), reverse=True),
            self.waiting,
            self.waiting.parent,
        ]:
            with suppress(OSError):
                folder.rmdir()


def move(path: Path, place: Path) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(path, place)
