"""Disposable gateways and hosts, for the demo, the tests and the benchmarks."""

from palisade_lab.base import LabError, eventually
from palisade_lab.gateway import Gateway
from palisade_lab.lab import Lab
from palisade_lab.network import Network
from palisade_lab.node import Daemon, Node
from palisade_lab.snmp import SnmpError
from palisade_lab.topology import sites
from palisade_lab.traffic import Flow, Outcome

__all__ = [
    "Daemon",
    "Flow",
    "Gateway",
    "Lab",
    "LabError",
    "Network",
    "Node",
    "Outcome",
    "SnmpError",
    "eventually",
    "sites",
]
