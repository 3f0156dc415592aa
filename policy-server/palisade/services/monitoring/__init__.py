"""What the gateways are doing, and have done. Asking here never waits for one."""

from palisade.services.monitoring.events import Event, Severity
from palisade.services.monitoring.history import History, Sample, Span
from palisade.services.monitoring.monitor import Monitor
from palisade.services.monitoring.readings import End, Reading, Tunnel

__all__ = ["End", "Event", "History", "Monitor", "Reading", "Sample", "Severity", "Span", "Tunnel"]
