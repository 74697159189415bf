"""The folder that Snakemake works in, for a given output folder.

Snakemake keeps its records of the settings behind each file in its working folder, under the
file's path as it was spelt. From another folder, or with another spelling, it would find no
records and take stale results for fresh ones. So an output folder remembers both.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from flowmap_pipeline.runner.launch import is_writable
from flowmap_pipeline.runner.lock import STATE

MEMO = f"{STATE}/workplace.json"


@dataclass(frozen=True)
class Workplace:
    folder: Path
    outdir: str
    records_lost: bool = False

    @classmethod
    def of(cls, outdir: Path) -> Self:
        memo = outdir / MEMO
        if memo.exists():
            folder, spelling = json.loads(memo.read_bytes())
            earlier = cls(Path(folder), spelling)
            if earlier.has_records_of(outdir):
                if earlier.folder != Path.cwd():
                    print(f"Working in {folder}, like earlier runs into {outdir}.", file=sys.stderr)
                return earlier
            print(f"The records of {outdir} are gone, so every step is redone.", file=sys.stderr)
        if is_writable(Path(".snakemake")):
            return cls(Path.cwd(), str(outdir), memo.exists())
        return cls(outdir.resolve(), ".", memo.exists())

    def has_records_of(self, outdir: Path) -> bool:
        records = self.folder / ".snakemake"
        same = (self.folder / self.outdir).resolve() == outdir.resolve()
        return same and is_writable(records) and records.is_dir()

    def remember(self) -> None:
        (self.folder / ".snakemake").mkdir(exist_ok=True)
        write_json(self.folder / self.outdir / MEMO, [str(self.folder), self.outdir])


def write_json(path: Path, value: Any) -> None:
    """Write all of the file or none of it."""
    draft = path.with_name(f".partial.{path.name}")
    draft.write_text(json.dumps(value, indent=2), encoding="utf-8")
    draft.replace(path)
