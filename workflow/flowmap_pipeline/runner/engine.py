"""What is added to Snakemake: records decide what reruns, and a run begins and ends safely.

Snakemake's own records go by dates, and stay in the folder that it was started from. Its hooks come
too late to change its plan, and a module has none. So this wraps a few of its private methods,
and pyproject.toml holds it to the releases that were tested.
"""

import atexit
import gc
import hashlib
import json
import logging
import os
import re
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError
from snakemake.jobs import Reason

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.runner import lock, summary, warm
from flowmap_pipeline.runner.fingerprints import write_json
from flowmap_pipeline.runner.job import BRIEF_VARIABLE, ERROR_SUFFIX, explain
from flowmap_pipeline.runner.progress import Progress
from flowmap_pipeline.runner.records import Ledger, Task
from flowmap_pipeline.runner.run import Run
from flowmap_pipeline.runner.safekeeping import Safekeeping, own_folders, refuse_outputs_as_inputs


class ByRecord(Reason):
    """A job's reason to run, without the dates and the metadata that Snakemake would add."""

    def __bool__(self) -> bool:
        return not self.finished and bool(
            self.forced or self.missing_output or self.updated_input_run
        )


class Supervisor:
    def __init__(self, workflow: Any, run: Run) -> None:
        self.workflow, self.run, self.folders = workflow, run, own_folders(run)
        self.tasks: dict[Any, Task] = {}
        self.changes: dict[str, None] = {}
        self.running: set[Any] = set()
        self.executing, self.ran, self.cleanup = False, False, ExitStack()
        self.brief = BRIEF_VARIABLE in os.environ
        self.safekeeping, self.progress = Safekeeping(run.outdir), Progress(0, shown=False)
        if workflow.is_main_process:  # a cluster job does only what it was sent to do
            wrap(workflow, "_build_dag", self.build)
            wrap(workflow, "execute", self.execute)
            for handler in logging.getLogger("snakemake.logging").handlers * self.brief:
                if not isinstance(handler, logging.FileHandler):
                    handler.addFilter(self.matters)

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.run.outdir)

    def build(self, build: Callable[[], None]) -> None:
        refuse_outputs_as_inputs(self.run, partial(is_output, self.workflow, self.run.outdir))
        wrap(self.workflow.dag, "update_needrun", self.judge)
        build()

    def judge(self, update: Callable[..., Any], **options: Any) -> Any:
        """Force the jobs whose records do not hold. Snakemake adds those that follow them."""
        dag = self.workflow.dag
        ours = {
            job for job in dag.jobs if job.log and Path(job.log[0]).parent.parent in self.folders
        }
        for job in sorted(ours - self.tasks.keys(), key=lambda job: job.log[0]):
            task = self.tasks[job] = self.describe(job, ours)
            dag._reason[job] = ByRecord()
            if (changes := self.ledger.changes(task)) is not None:
                self.changes |= dict.fromkeys(changes)
                dag.forcefiles.update(job.output)
        return update(**options)

    def describe(self, job: Any, ours: set[Any]) -> Task:
        earlier = {
            other: files for other, files in job.dag.dependencies[job].items() if other in ours
        }
        made = set().union(*earlier.values())
        params = dict(job.params.items())
        # Not the paths of Python and of the scripts, which differ from machine to machine.
        code = [word for word in params.pop("script", ()) if os.sep not in word]
        code += [job.rule.shellcmd, job.conda_env.content.decode() if "-I" in code else ""]
        return Task(
            self.name_of(job),
            hashlib.sha256(repr(code).encode()).hexdigest()[:16],
            dict(flattened(params.pop("settings", {}), "", job.input))
            | dict(flattened(params, "", job.input)),
            [Path(path) for path in job.input if path not in made],
            sorted(map(self.name_of, earlier)),
            [Path(path) for path in job.output],
            Path(job.log[0]),
        )

    def name_of(self, job: Any) -> str:
        log = Path(job.log[0])
        return self.ledger.relative(log.parent.with_name("records") / f"{log.stem}.json")

    def execute(self, execute: Callable[..., Any], **options: Any) -> Any:
        self.executing, plugin = True, options["executor_plugin"].common_settings
        wrap(self.workflow, "_build_dag", partial(self.begin, plugin.dryrun_exec))
        try:
            if not plugin.dryrun_exec:
                if plugin.non_local_exec:
                    given = self.workflow.config_settings.config_args
                    self.run.check_for_cluster(self.run.outdir, [Path.cwd(), *given])
                lock.hold(self.run.outdir)
                self.safekeeping.give_back()
            return execute(**options) if plugin.dryrun_exec else self.attend(execute, options)
        except InputError as error:
            sys.exit(f"Error: {error}")
        except OSError as error:
            sys.exit(f"Error: {explain(error)}")

    def begin(self, dry: bool, build: Callable[[], None]) -> None:
        build()
        dag = self.workflow.dag
        tell(summary.changes(list(self.changes), dry))
        if not dry:
            jobs = [job for job in dag.needrun_jobs() if job in self.tasks]
            self.progress = Progress(len(jobs), shown=self.brief and bool(jobs))
            wrap(dag, "register_running", self.start)
            wrap(dag, "finish", self.finish)
            self.warm_up(list(chain(*dag.toposorted(set(jobs)))))

    def warm_up(self, jobs: list[Any]) -> None:
        workflow = self.workflow
        here = workflow.local_exec and not workflow.deployment_settings.deployment_method
        commands = [job.params.script for job in jobs if "script" in job.params.keys()]  # noqa: SIM118
        if here and warm.FORKS_ARE_SAFE and commands:
            scripts = dict.fromkeys(command[-1] for command in commands)
            self.cleanup.enter_context(warm.serving(list(scripts)))
        else:
            warm.dismiss()

    def start(self, register: Callable[..., None], jobs: Any) -> None:
        for job in self.ours_in(jobs):
            task = self.tasks[job]
            if not self.workflow.touch:
                self.safekeeping.clear(task, self.ledger)
            self.ledger.begin(task)
            task.log.with_suffix(ERROR_SUFFIX).unlink(missing_ok=True)
            self.running.add(job)
            self.progress.start(re.sub(r"^geometry_.*", "geometry", job.rule.name))
            self.ran = True
        register(jobs)

    def finish(self, finish: Callable[..., Any], done: Any, **options: Any) -> Any:
        for job in self.ours_in([done]):
            self.ledger.complete(self.tasks[job])
            self.running.remove(job)
            self.progress.finish()
        return finish(done, **options)

    def ours_in(self, jobs: Iterable[Any]) -> list[Any]:
        """Our own among `jobs` and their groups' members, each after those that it follows."""
        found: list[Any] = []
        for job in jobs:
            found += chain(*job.dag.toposorted(set(job))) if job.is_group() else [job]
        return [job for job in found if job in self.tasks]

    def attend(self, execute: Callable[..., Any], options: dict[str, Any]) -> Any:
        """Run the jobs, put the output folder in order, and say how it went."""
        try:
            outcome = execute(**options)
        except WorkflowError:
            if not self.running:
                raise
        finally:
            self.cleanup.close()
            atexit.register(gc.freeze)  # a last search for garbage would only delay the exit
            for thread in threading.enumerate():
                if isinstance(thread, threading.Timer):  # the scheduler's, which delays the exit
                    thread.cancel()
            self.progress.close()
            self.safekeeping.give_back()
            with suppress(OSError):  # the disk may be full, and this is only a cache
                self.ledger.hashes.save()
        dag, tasks = self.workflow.dag, self.tasks
        current = [
            tasks[job]
            for job in dag.jobs
            if job in tasks and (dag.finished(job) or not dag.needrun(job))
        ]
        removed = [] if self.running else self.ledger.sweep(self.folders)
        self.note_settings({task.name for task in current})
        if self.brief and not self.ran:
            tell(["Nothing to be done: the results are up to date."])
        tell(summary.tidying(self.run, self.safekeeping, removed))
        tell(summary.results(self.run, current, self.ledger))
        if self.running:
            tell(summary.failures(self.run, [tasks[job] for job in self.running]))
            sys.exit(1)
        return outcome

    def note_settings(self, current: set[str]) -> None:
        """config.json is there only while every result of the sheet's cohorts follows it."""
        path, outdir = self.run.outdir / lock.STATE / "config.json", self.run.outdir
        others = [
            n
            for n in self.ledger.records.keys() - current
            if (outdir / n).parents[1] in self.folders
        ]
        if not (others or self.running):
            write_json(path, self.run.portable_config(str(outdir)))
        elif self.ran:
            path.unlink(missing_ok=True)

    def matters(self, record: logging.LogRecord) -> bool:
        """Of Snakemake's messages: a slow start, and errors that the summary will not explain."""
        if not self.executing:  # options such as --list-rules only print
            return not str(record.msg).startswith("Assuming unrestricted")
        if self.running or record.levelno >= logging.ERROR:
            return not self.running
        return str(record.msg).startswith("Creating conda environment")


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Have `wrapper` called in place of a method, with that method as its first argument."""
    setattr(owner, name, partial(wrapper, getattr(owner, name)))


def is_output(workflow: Any, outdir: Path, place: Path) -> bool:
    return any(rule.is_producer(str(outdir / place)) for rule in workflow.rules)


def flattened(value: Any, name: str, inputs: Collection[str]) -> Iterator[tuple[str, Any]]:
    """A job's parameters by dotted name. A file counts by its content, so only its name stays."""
    if isinstance(value, str) and value.startswith("{") and "." not in name:
        value = json.loads(value)
    if isinstance(value, list) and name == "rows":
        rows = [json.loads(row) for row in value]
        yield "the list of samples", [row["sample"] for row in rows]
        yield from (
            (f"{key} of {row['sample']}", row[key])
            for row in rows
            for key in row.keys() - {"sample"}
        )
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from flattened(item, f"{name}.{key}".lstrip("."), inputs)
    else:
        yield name, located(json.loads(json.dumps(value, default=str)), inputs)


def located(value: Any, inputs: Collection[str]) -> Any:
    if isinstance(value, list):
        return [located(item, inputs) for item in value]
    is_file = isinstance(value, str) and (
        value in inputs or (value.startswith(os.sep) and os.access(value, os.F_OK))
    )
    return Path(value).name if is_file else value


def tell(lines: Sequence[str]) -> None:
    for line in lines:
        print("".join(c if c.isprintable() or c == "\n" else " " for c in line), file=sys.stderr)
