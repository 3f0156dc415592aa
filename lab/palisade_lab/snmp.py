"""SNMP through Net-SNMP's stock tools, with symbolic names. It shares nothing with the server."""

import re
import subprocess
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass

from palisade_lab.base import MIBS, LabError, cache_dir, program
from palisade_lab.rows import Row, Value

MOST_VARBINDS = 128  # snmpset's own limit

# Leave all checking to the agent; print short names, numeric indexes and unbroken hex.
FORMAT = ["-Ir", "-ObsUt", "--hexOutputLength=0"]
VARBIND = re.compile(r"^([a-zA-Z][\w-]*(?:\.\d+)*) = ", re.MULTILINE)

Reading = int | str | bytes | None


@dataclass(frozen=True)
class Typed:
    """A value with one of snmpset's type letters, whatever type the MIB gives the object."""

    letter: str
    text: str


class SnmpError(LabError):
    """The agent's refusal, or the status "timeout". `index` counts varbinds from 1."""

    def __init__(self, status: str, index: int = 0, name: str = "", reason: str = "") -> None:
        super().__init__(f"{status} at {index} {name}: {reason}" if index else status)
        self.status, self.index, self.name, self.reason = status, index, name, reason


def _encode(value: Value | Typed) -> tuple[str, str]:
    match value:
        case Typed(letter, text):
            return letter, text
        case bool():
            return "=", "true" if value else "false"
        case bytes():
            return "x", value.hex()
        case Row():
            return "o", value.pointer
        case _:
            return "=", str(value)


def _decode(text: str) -> Reading:
    kind, _, value = text.partition(": ")
    if text.startswith(("No Such", "No more")):
        return None
    if text == '""':
        return b""
    if kind == "Hex-STRING":
        return bytes.fromhex(value)
    if kind == "STRING" and value.startswith('"') and value.endswith('"'):
        return re.sub(r"\\(.)", r"\1", value[1:-1]).encode()
    if kind in ("STRING", "OID"):
        return value
    number = value or text
    return int(number) if re.fullmatch(r"-?\d+", number) else number.partition("(")[0]


def parse_varbinds(output: str) -> dict[str, Reading]:
    _, *fields = VARBIND.split(output)
    texts = (text.removesuffix("\n") for text in fields[1::2])
    return dict(zip(fields[::2], map(_decode, texts), strict=True))


def missing(rows: Iterable[Row], seen: set[Row]) -> Iterator[Row]:
    """Each row that is not in `seen`, after those that it needs."""
    for row in rows:
        if row not in seen:
            seen.add(row)
            yield from missing(row.needs, seen)
            yield row


def _batches(rows: Iterable[Row], varbinds: Callable[[Row], Sized]) -> Iterator[list[Row]]:
    batch: list[Row] = []
    size = 0
    for row in rows:
        if size + len(varbinds(row)) > MOST_VARBINDS:
            yield batch
            batch, size = [], 0
        batch.append(row)
        size += len(varbinds(row))
    if size:
        yield batch


class Snmp:
    def __init__(self, endpoint: str, user: str, auth_pass: str, priv_pass: str) -> None:
        self.endpoint = endpoint
        self.timeout = 30.0
        self._security = ["-v3", "-l", "authPriv", "-u", user]
        self._security += ["-a", "SHA-256", "-A", auth_pass, "-x", "AES", "-X", priv_pass]
        self._created: dict[Row, None] = {}

    @property
    def options(self) -> list[str]:
        """What a stock tool needs before the endpoint."""
        return [*self._security, "-M", str(MIBS), "-m", "ALL"]

    def _run(self, tool: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        # Keep the tools from the user's configuration and the system's state.
        private = str(cache_dir() / "snmp")
        environment = {"SNMPCONFPATH": private, "SNMP_PERSISTENT_DIR": private, "LC_ALL": "C"}
        return subprocess.run(
            [program(tool), "-r0", *arguments],
            capture_output=True,
            errors="replace",
            env=environment,
        )

    def _request(self, tool: str, arguments: list[str], *flags: str) -> dict[str, Reading]:
        flags = (*self.options, *FORMAT, f"-t{self.timeout}", *flags)
        done = self._run(tool, *flags, "--", self.endpoint, *arguments)
        if done.returncode == 0:
            return parse_varbinds(done.stdout)
        if re.search(r"\bTimeout", done.stderr):  # not the end of an object's name
            raise SnmpError("timeout")
        if status := re.search(r"Reason: \(?(\w+)", done.stderr):
            failed = re.search(r"Failed object: (\S+)", done.stderr)
            raise SnmpError(status[1], name=failed[1] if failed else "")
        raise LabError(f"{tool} failed: {done.stderr}")

    def serves(self, oid: str) -> bool:
        """Whether a numeric OID has a value. It gives up quickly, for use in polling."""
        done = self._run("snmpget", *self._security, "-m", "", "-t1", self.endpoint, oid)
        return done.returncode == 0 and "No Such" not in done.stdout

    def get(self, name: str) -> Reading:
        (value,) = self._request("snmpget", [name]).values()
        return value

    def walk(self, name: str) -> dict[str, Reading]:
        found = self._request("snmpbulkwalk", [name], "-Cr50")
        return {instance: value for instance, value in found.items() if value is not None}

    def table(self, name: str) -> dict[str, dict[str, Reading]]:
        rows: dict[str, dict[str, Reading]] = {}
        for instance, value in self.walk(name).items():
            column, _, index = instance.partition(".")
            rows.setdefault(index, {})[column] = value
        return rows

    def set(self, *parts: Row | Mapping[str, Value | Typed]) -> None:
        """Send one PDU. A row stands for its own varbinds, without those of the rows it needs."""
        varbinds = [
            varbind
            for part in parts
            for varbind in (part.varbinds() if isinstance(part, Row) else part).items()
        ]
        if len(varbinds) > MOST_VARBINDS:
            raise LabError(f"snmpset takes {MOST_VARBINDS} varbinds, not {len(varbinds)}")
        try:
            self._request("snmpset", [w for name, v in varbinds for w in (name, *_encode(v))])
        except SnmpError as error:
            names = [name for name, _ in varbinds]
            if error.name not in names:
                raise
            reason = str(self.get("palisadeLastError.0"))
            raise SnmpError(error.status, names.index(error.name) + 1, error.name, reason) from None
        self._created.update((part, None) for part in parts if isinstance(part, Row))

    def create(self, *rows: Row) -> None:
        """Create the rows, after those that they need and that this object has not yet created."""
        for batch in _batches(missing(rows, set(self._created)), lambda row: row.varbinds()):
            self.set(*batch)

    def clear(self) -> None:
        """Release the gateway, and destroy every row that this object has created."""
        self.set({"palisadeRelease.0": "release"})
        rows = [row for row in reversed(self._created) if type(row) is Row]
        for batch in _batches(rows, Row.destroy):
            self.set(*(row.destroy() for row in batch))
        self._created.clear()
