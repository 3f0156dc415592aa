"""python -m palisade_lab demo [--keep] [--policy FILE]"""

import argparse
import signal
import sys
from pathlib import Path

from palisade_lab import demo
from palisade_lab.base import LabError


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m palisade_lab")
    commands = parser.add_subparsers(required=True, dest="command")
    command = commands.add_parser("demo", help=demo.__doc__, description=demo.__doc__)
    command.add_argument("--keep", action="store_true", help="stay up, and serve the console")
    command.add_argument(
        "--policy",
        type=Path,
        default=demo.POLICY,
        metavar="FILE",
        help="apply another policy; the flows and what is expected of them stay the same",
    )
    options = parser.parse_args()
    if not options.policy.is_file():
        command.error(f"there is no policy file at {options.policy}")

    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        return 0 if demo.run(options.policy, options.keep) else 1
    except LabError as error:
        print(f"lab: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main())
