"""Run the benchmark, and record it in datasets/benchmark.json for the book to show."""

import argparse
import json
import math
from collections.abc import Callable
from datetime import date
from functools import partial
from importlib.metadata import version
from typing import Any
from unittest.mock import patch

import torch

from advml import paths
from advml.core.devices import has_bfloat16
from benchmarks import (
    backdoors,
    blackbox,
    domains,
    held_out,
    labels_and_poses,
    language,
    other_attacks,
    other_defences,
    overheads,
    poisoning,
    privacy,
    smoothing,
    tables,
    training,
    verification,
)
from benchmarks.evaluation import evaluation
from benchmarks.jobs import JOBS
from benchmarks.measure import measure
from benchmarks.reach import reach
from benchmarks.shared import shared

RESULTS = paths.DATASETS / "benchmark.json"
CPU = torch.cpu.get_capabilities()["cpu_name"].strip()
LIBRARIES = (
    "torch",
    "adversarial-robustness-toolbox",
    "foolbox",
    "torchattacks",
    "adv-lib",
    "pyautoattack",
)
RACES = {
    "domains": domains.RACES,
    "other attacks": other_attacks.RACES,
    "other defences": other_defences.RACES,
}
WALL_TIME = "interfaces", "scaling", "book"
"""These parts start other processes, and use all the cores."""

PARTS: dict[str, Callable[[], Any]] = {
    **{job.name: partial(measure, job) for job in JOBS},
    **{f"held out, {name}": partial(held_out.network, name) for name in held_out.NETWORKS},
    "labels and poses": labels_and_poses.run,
    "reach": reach,
    "shared": shared,
    **{race.name: partial(blackbox.measure, race) for race in blackbox.RACES},
    "training": training.run,
    "smoothing": smoothing.run,
    "verification": verification.run,
    "privacy": privacy.run,
    "poisoning": poisoning.run,
    "backdoors": backdoors.run,
    "tables": tables.run,
    **{
        f"{group}: {name}": partial(domains.run_race, name, make)
        for group, races in RACES.items()
        for name, make in races.items()
    },
    "language": language.run,
    "evaluation": evaluation,
    "interfaces": overheads.interfaces,
    "scaling": overheads.scaling,
    "book": overheads.book,
}


def provenance(name: str) -> dict[str, Any]:
    """How and where a part that is run now is measured. Times compare only within a part."""
    return {
        "version": version("advml"),
        "date": str(date.today()),
        "clock": "wall" if name in WALL_TIME else "processor",
        "cpu": CPU,
        "versions": {library: version(library) for library in LIBRARIES},
    }


def rounded(value: Any) -> Any:
    """Five significant figures, and ``None`` for the infinities that JSON lacks."""
    if isinstance(value, dict):
        return {key: rounded(each) for key, each in value.items()}
    if isinstance(value, list):
        return [rounded(each) for each in value]
    if isinstance(value, float):
        return float(f"{value:.5g}") if math.isfinite(value) else None
    return value


def record(name: str) -> None:
    """Run a part. It replaces the last run on the same kind of processor, and no other."""
    print(name, flush=True)
    part = rounded(PARTS[name]())
    both = json.loads(RESULTS.read_text("utf-8"))
    results = both["with bfloat16" if has_bfloat16() else "without bfloat16"]
    for key, new in ("parts", part), ("measured", provenance(name)):
        every = results[key] | {name: new}
        results[key] = {each: every[each] for each in PARTS if each in every}
    paths.write_atomically(RESULTS, json.dumps(both, ensure_ascii=False).encode() + b"\n")


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("only", nargs="*", help="run only the parts whose names contain these")
    parser.add_argument("--no-bfloat16", action="store_true", help="do not use that type")
    options = parser.parse_args()
    chosen = [name for name in PARTS if any(word in name for word in options.only or [""])]
    if options.no_bfloat16:
        patch("torch.cpu.get_capabilities", dict).start()
        chosen = [name for name in chosen if name not in WALL_TIME]
    if not chosen:
        parser.error(f"nothing matches. The parts are: {'; '.join(PARTS)}")
    for name in chosen:
        record(name)


if __name__ == "__main__":
    main()
