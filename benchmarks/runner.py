"""Run one case: our side, each peer, and the checks between them."""

from collections.abc import Callable, Sequence

from benchmarks.case import Case, Check, NotInstalledError
from benchmarks.ours import measure
from benchmarks.report import Result, duration


def run(name: str, build: Callable[[], Case], *, float64: bool, peers: bool) -> Result:
    """Print the details as they come."""
    case = build()
    print(f"{name}: {case.job}", flush=True)
    ours = measure(build, float64=False)
    agrees = _show("jaxnp", ours.seconds, case.verify(ours.answer))
    wide = measure(build, float64=True) if float64 else None
    if wide:
        agrees &= _show("jaxnp, float64", wide.seconds, case.verify(wide.answer))
    peer_seconds = {}
    for peer in case.peers if peers else ():
        try:
            seconds, answer = peer.run()
        except NotInstalledError as reason:
            print(f"  {peer.name}: skipped, {reason}", flush=True)
            continue
        agrees &= _show(peer.name, seconds, peer.compare(ours.answer, answer))
        if peer.to_beat:
            peer_seconds[peer.name] = seconds
    return Result(name, case, ours, wide and wide.seconds, peer_seconds, agrees)


def _show(name: str, seconds: float, checks: Sequence[Check]) -> bool:
    print(f"  {name}: {duration(seconds)}", flush=True)
    for check in checks:
        verdict = "ok" if check.passed else "FAILED"
        print(f"    {verdict}: {check.what}: {check.value:.3g} (limit {check.limit:g})", flush=True)
    return all(check.passed for check in checks)
