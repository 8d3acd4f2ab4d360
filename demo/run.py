"""Attaches to the task server, and prints its histogram and what the probe cost it."""
import signal
import statistics
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HOTTAP = ROOT / "build" / "hottap"
SCRIPT = ROOT / "demo" / "tasks.stp"
PIPE = subprocess.PIPE


def tasks_per_second(server: subprocess.Popen[str], seconds: float) -> float:
    assert server.stdin and server.stdout
    readings = []
    for pause in (seconds, 0):
        print(file=server.stdin, flush=True)
        readings.append([int(word) for word in server.stdout.readline().split()])
        time.sleep(pause)
    (first_count, start), (last_count, end) = readings
    return (last_count - first_count) * 1e9 / (end - start)


def compare(turns: int) -> tuple[float, float, str]:
    """Gives the tasks a second without and with the probe, and the last histogram.

    The two take short turns, and each turn with the probe is compared with its neighbours, so that
    a machine whose speed drifts does not decide the result.
    """
    with subprocess.Popen(
        [ROOT / "build" / "server"], stdin=PIPE, stdout=PIPE, text=True
    ) as server:
        tasks_per_second(server, 0.2)
        plain, shares = [tasks_per_second(server, 0.1)], []
        for _ in range(turns):
            tracer = subprocess.Popen(
                [
                    str(HOTTAP),
                    "-x",
                    str(server.pid),
                    str(SCRIPT),
                    "-E",
                    'probe begin { println("") }',
                ],
                stdout=PIPE,
                text=True,
            )
            assert tracer.stdout and tracer.stdout.readline(), "hottap could not attach"
            probed = tasks_per_second(server, 0.1)
            tracer.send_signal(signal.SIGINT)
            histogram = tracer.communicate()[0]
            plain.append(tasks_per_second(server, 0.1))
            shares.append(probed / statistics.mean(plain[-2:]))
    usual = statistics.median(plain)
    return usual, usual * statistics.median(shares), histogram


def main() -> None:
    print(
        f"A server runs tasks of a microsecond on two threads.\n\n{SCRIPT.read_text()}", flush=True
    )
    plain, probed, histogram = compare(turns=15)
    print(f"{'tasks':>10} {'thread':>8} function\n{histogram}")
    print(f"without the probe: {plain:12,.0f} tasks a second")
    print(f"with the probe:    {probed:12,.0f} tasks a second ({probed / plain - 1:+.1%})")


if __name__ == "__main__":
    main()
