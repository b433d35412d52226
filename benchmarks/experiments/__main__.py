"""Run the experiments and print their tables.

python -m benchmarks.experiments [NAME ...] [--runs N] [--write]
"""

import argparse
from importlib import import_module

from benchmarks.experiments.publish import publish
from renalcast.cgp.tuning import tune_process

NAMES = ("regimes", "confounded", "sepsis", "tumour", "doctors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)}; or all")
    parser.add_argument("--runs", type=int, help="seeds to repeat over; each has its own default")
    parser.add_argument("--write", action="store_true", help="update docs/experiments.md")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"{min(unknown)} is not one of {', '.join(NAMES)}")
    if arguments.runs is not None and arguments.runs < 1:
        parser.error("--runs must be at least 1")
    tune_process()
    for name in arguments.names or NAMES:
        run = import_module(f"benchmarks.experiments.{name}").run
        results = run(arguments.runs) if arguments.runs else run()
        for title, table in results.tables.items():
            print(f"## {title}\n\n{table}\n", flush=True)
        if arguments.write:
            publish(results)


if __name__ == "__main__":
    main()
