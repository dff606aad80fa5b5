"""Run benchmarks by name and print their rows as a Markdown table."""

import argparse
import importlib
import pkgutil

import benchmarks


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def main() -> None:
    modules = {module.name for module in pkgutil.iter_modules(benchmarks.__path__)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names",
        nargs="+",
        choices=sorted(modules - {"__main__", "timing", "soak", "animation", "shortcuts", "audit"}),
    )
    names = parser.parse_args().names
    print("| Work | Baseline | Baseline time | cpviz | Ratio | Note |\n" + "|---" * 6 + "|")
    for name in names:
        for row in importlib.import_module(f"benchmarks.{name}").run():
            ratio = f"{row.baseline_seconds / row.seconds:,.1f}×" if row.baseline_seconds else ""
            times = _duration(row.baseline_seconds), _duration(row.seconds)
            print(
                "|", " | ".join((row.work, row.baseline, *times, ratio, row.note)), "|", flush=True
            )


if __name__ == "__main__":
    main()
