"""Time rivals side by side, and print the results."""

import gc
import statistics
import time


def race(calls, rounds):
    """Return each call's median seconds. The calls take turns, so noise falls on all alike."""
    times = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            gc.collect()
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def duration(seconds):
    unit, size = next(
        pair for pair in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 0)) if seconds >= pair[1]
    )
    return f"{seconds / (size or 1e-9):.3g} {unit}".replace("1e+03", "1000")


def report(title, times):
    """Print each time, and how many times confold's it is."""
    print(f"\n{title}")
    for name, seconds in sorted(times.items(), key=lambda item: item[1]):
        print(f"  {name:28}{duration(seconds):>10}{seconds / times['confold']:>9.2f}x", flush=True)


def require(condition, problem):
    if not condition:
        raise SystemExit(f"wrong answer: {problem}")
