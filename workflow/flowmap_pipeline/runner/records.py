"""The record of each job, which is kept with its results and decides whether they still hold.

A record has the job's code and settings, the SHA-256 of each file of the user's that it read, the
id of each job whose results it read, and a fingerprint of each file that it made.
"""

import hashlib
import json
import re
import textwrap
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any

from flowmap_pipeline.runner import fingerprints
from flowmap_pipeline.runner.fingerprints import InputHashes, read_json, write_json
from flowmap_pipeline.runner.lock import STATE

FINISHED = re.compile(r" INFO \S* ?Finished in ")
WARNING = re.compile(r"(?m)^\S+ \S+ WARNING flowmap_pipeline\S*: (.*)")
UNRECORDED = "there is no record of how some of them were made"
KINDS = ("cohorts", "samples", "libraries")
SLACK_SECONDS = 600  # by which a cluster can touch a job's outputs after its log


@dataclass(frozen=True)
class Record:
    code: str
    settings: dict[str, Any]
    inputs: list[str]
    follows: dict[str, str]
    outputs: dict[str, str]
    warnings: list[str]

    @cached_property
    def id(self) -> str:
        """A digest of all that the results follow from, and after a dash one of the results."""
        recipe = [
            self.code,
            self.settings,
            self.inputs,
            list(map(recipe_of, self.follows.values())),
        ]
        texts = (json.dumps(part, sort_keys=True).encode() for part in (recipe, self.outputs))
        return "-".join(hashlib.sha256(text).hexdigest()[:16] for text in texts)


@dataclass(frozen=True)
class Task:
    """A job as it is planned now. `follows` has the names of the jobs whose results it reads."""

    name: str  # where its record is, from the output folder
    code: str
    settings: dict[str, Any]
    inputs: list[Path]
    follows: list[str]
    outputs: list[Path]
    log: Path


class Ledger:
    """The records in one output folder."""

    def __init__(self, outdir: Path) -> None:
        self.outdir, self.hashes = outdir, InputHashes(outdir / STATE / "hashes.json")
        self.records: dict[str, Record] = {}
        for kind in KINDS:
            for path in outdir.glob(f"{kind}/*/records/[!.]*.json"):
                with suppress(TypeError):  # a damaged record is no record
                    self.records[self.relative(path)] = Record(**read_json(path))

    def relative(self, path: Path) -> str:
        return str(path.relative_to(self.outdir))

    def changes(self, task: Task) -> list[str] | None:
        """None if the job's results hold, and otherwise the reasons that are worth telling."""
        record = self.records.get(task.name)
        if record is None:
            return [UNRECORDED] * any(map(Path.exists, task.outputs))
        found = ["the pipeline's code or environment has changed"] * (record.code != task.code)
        for name in record.settings | task.settings:
            if (was := record.settings.get(name)) != (now := task.settings.get(name)):
                found.append(f"{name} was {shown(was)}, and is now {shown(now)}")
        hashes = [self.hashes.ask(p).result() if p.exists() else "" for p in task.inputs]
        found += [
            f"{path} has changed"
            for path, now, before in zip_longest(task.inputs, hashes, record.inputs)
            if path and now != before
        ]
        found += [
            f"{self.outdir / name} is not as the pipeline left it"
            for name in record.outputs
            if (self.outdir / name).exists() and not self.made(record, self.outdir / name)
        ]
        same_shape = len(hashes) == len(record.inputs) and record.follows == self.ids(task.follows)
        unlisted = any(p.is_file() and self.relative(p) not in record.outputs for p in task.outputs)
        return found if found or unlisted or not same_shape else None

    def ids(self, names: Iterable[str]) -> dict[str, str]:
        return {name: self.records[name].id if name in self.records else "" for name in names}

    def made(self, record: Record, path: Path) -> bool:
        return path.is_file() and record.outputs.get(self.relative(path)) == fingerprints.of_output(
            path
        )

    def foreign(self, task: Task) -> list[Path]:
        """The files that running the job would replace, and that the pipeline did not make."""
        paths = files_in(task.outputs)
        if record := self.records.get(task.name):
            return [path for path in paths if not self.made(record, path)]
        # In a folder, only the job itself can show which names are the pipeline's.
        return [p for p in paths if p not in task.outputs or not self.inherited(task, p)]

    def inherited(self, task: Task, path: Path) -> bool:
        """Whether a file could be from Nextflow, an earlier release or a killed run, by its log."""
        if task.name in self.records or not FINISHED.search(read_log(task.log)):
            return False
        return path.stat().st_mtime <= task.log.stat().st_mtime + SLACK_SECONDS

    def begin(self, task: Task) -> None:
        self.drop(task.name)
        for path in task.inputs:
            self.hashes.watch(path)
            if task.log.stem != "import_sample" or len(task.inputs) > 1:  # or the job will log it
                self.hashes.ask(path)  # beside the job, so that a first run does not wait for it

    def drop(self, name: str) -> None:
        self.records.pop(name, None)
        (self.outdir / name).unlink(missing_ok=True)

    def complete(self, task: Task) -> None:
        log = read_log(task.log)
        self.hashes.learn(log)
        record = self.records[task.name] = Record(
            task.code,
            task.settings,
            [self.hashes.ask(path).result() for path in task.inputs],
            self.ids(task.follows),
            {self.relative(path): fingerprints.of_output(path) for path in files_in(task.outputs)},
            WARNING.findall(log),
        )
        write_json(self.outdir / task.name, asdict(record))

    def sweep(self, folders: Collection[Path]) -> list[Path]:
        """Remove what, in `folders`, was made from results that now follow from something else."""
        recipes = {name: recipe_of(record.id) for name, record in self.records.items()}
        removed = []
        while outdated := [
            name
            for name, record in self.records.items()
            if (self.outdir / name).parents[1] in folders
            and any(
                recipe_of(id) != recipes.get(n, recipe_of(id)) for n, id in record.follows.items()
            )
        ]:
            for name in outdated:
                record, recipes[name] = self.records[name], ""
                for path in (self.outdir / output for output in record.outputs):
                    if self.made(record, path):
                        path.unlink()
                        removed.append(path)
                self.drop(name)
        return removed


def recipe_of(id: str) -> str:
    return id.partition("-")[0]


def files_in(paths: Iterable[Path]) -> list[Path]:
    """The files among `paths` and in those that are folders, without Snakemake's own marks."""
    found = [each for path in paths for each in (path, *sorted(path.rglob("*")))]
    return [p for p in found if p.is_file() and p.name != ".snakemake_timestamp"]


def read_log(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


def shown(value: Any) -> str:
    return textwrap.shorten(
        value if isinstance(value, str) else json.dumps(value), 60, placeholder=" ..."
    )
