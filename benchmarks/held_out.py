"""PGD on networks that no setting was tuned on."""

from typing import Any

from benchmarks import contenders
from benchmarks.contenders import Contender, ours
from benchmarks.jobs import Job
from benchmarks.measure import as_good, timed

NETWORKS = {
    "strided_robust": (128, 0.2),
    "efficientnet": (16, 4 / 255),
    "convnext": (16, 4 / 255),
    "densenet": (16, 4 / 255),
    "resnet50_224": (2, 4 / 255),
    "regnet": (16, 4 / 255),
    "mobilenet": (16, 4 / 255),
    # Do not profile the rest: they show what a user's own network can expect.
    "resnext": (8, 4 / 255),
    "inception": (8, 4 / 255),
    "deit_224": (4, 4 / 255),
    "mobilenet_v2": (16, 4 / 255),
}
"""For each network, the number of inputs and the budget."""

WARM_UP, SHORTER, STEPS, LONG = 4, (5, 7, 10, 12, 14, 17), 20, 40


def network(name: str) -> list[dict[str, Any]]:
    """Four comparisons with torchattacks, in processor time on one thread."""
    count, eps = NETWORKS[name]
    many, one = (Job("PGD", name, n, "linf", eps, "loss", [], []) for n in (count, 1))

    def theirs(steps: int) -> Contender:
        return contenders.pgd(eps, steps, ("torchattacks",))[0]

    def mine(steps: int, **settings: Any) -> Contender:
        return ours("pgd", f"{steps} steps", eps=eps, steps=steps, **settings)

    # oneDNN compiles a kernel for each layer, type and batch size that it has not yet met.
    timed(many, theirs(1), mine(WARM_UP), at_least=0)
    peer, full = timed(many, theirs(STEPS), mine(STEPS))
    shorter = (timed(many, mine(steps))[0] for steps in SHORTER)
    races = {
        "same steps": [peer, full],
        "same strength": [peer, next((run for run in shorter if as_good(many, run, peer)), full)],
        "early stop": timed(many, theirs(LONG), mine(LONG, early_stop=True)),
        "one input": timed(one, theirs(STEPS), mine(STEPS), at_least=2),
    }
    rows = []
    for job, (them, us) in races.items():
        row = {"network": name, "count": count, "job": job}
        rows.append(row | {"ours": us, "peer": them})
        print(f"  {row}: {them['seconds'] / us['seconds']:.2f}", flush=True)
    return rows
