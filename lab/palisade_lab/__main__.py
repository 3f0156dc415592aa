"""python -m palisade_lab demo|campaign"""

import argparse
import logging
import signal
import sys
import tempfile
from pathlib import Path

from palisade_lab import campaign, demo
from palisade_lab.base import LabError
from palisade_lab.campaign import KINDS, Campaign, assemble
from palisade_lab.lab import Lab


def _demo(options: argparse.Namespace) -> bool:
    return demo.run(options.policy, options.keep)


def _campaign(options: argparse.Namespace) -> bool:
    folder = Path(tempfile.mkdtemp(prefix="palisade-campaign-"))
    logging.basicConfig(
        filename=folder / "campaign.log", format="%(asctime)s %(message)s", level=logging.INFO
    )
    with Lab(ipsec=options.ipsec) as lab:
        where = f"on the {lab.kernel}'s kernel, {'with' if lab.ipsec else 'without'} IPsec"
        print(f"Seed {options.seed}, {where}. The logs are in {folder}.\n", flush=True)
        with assemble(lab, folder) as fleet:
            report = Campaign(fleet, options.seed, options.kind or KINDS).wage(options.faults)
            print(report)
    return not report.breaches


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m palisade_lab")
    commands = parser.add_subparsers(required=True, dest="command")

    command = commands.add_parser("campaign", help=campaign.__doc__, description=campaign.__doc__)
    command.set_defaults(run=_campaign)
    command.add_argument("--seed", type=int, default=1)
    command.add_argument("--faults", type=int, default=1000, metavar="N")
    command.add_argument(
        "--kind", action="append", choices=KINDS, metavar="KIND", help="only these: %(choices)s"
    )
    command.add_argument(
        "--no-ipsec",
        dest="ipsec",
        action="store_false",
        help="for speed, where that spares a guest",
    )

    command = commands.add_parser("demo", help=demo.__doc__, description=demo.__doc__)
    command.set_defaults(run=_demo)
    command.add_argument("--keep", action="store_true", help="stay up, and serve the console")
    command.add_argument(
        "--policy",
        type=Path,
        default=demo.POLICY,
        metavar="FILE",
        help="apply another policy; the flows and what is expected of them stay the same",
    )
    options = parser.parse_args()
    if options.run is _demo and not options.policy.is_file():
        command.error(f"there is no policy file at {options.policy}")
    if options.run is _campaign and options.faults < 1:
        parser.error("--faults must be at least 1")
    return options


def main() -> int:
    options = _parse()
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        return 0 if options.run(options) else 1
    except LabError as error:
        print(f"lab: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main())
