"""Which rows belong together, and which refer to which."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from palisade import mib
from palisade.policy import defences
from palisade.rows import BINDINGS, COMPOUND_FILTERS, ENDPOINTS, GROUPS, RULES, Key, Row, Rows

BINDING_TABLES = defences.TABLES | {ENDPOINTS}
"""Their rows take effect though nothing refers to them, and a release destroys them."""

_CREDENTIALS = "ipsaCredentialTable"
_SEGMENTS = "ipsaCredentialSegmentTable"
_AUTHORITIES = "ipiaIpsecCredMngServiceTable"
_IDENTITIES = "ipiaIkeIdentityTable"
_PEERS = "ipsaPeerIdentityTable"
_ESP, _AH, _IPCOMP = "ipsaEspTransformTable", "ipsaAhTransformTable", "ipsaIpcompTransformTable"
_PARAMETERS = "ipiaSaNegotiationParametersTable"
_TRANSFORM_LISTS = "ipiaIpsecTransformsTable"

_PART_OF = {
    "spdSubfiltersTable": COMPOUND_FILTERS,
    "spdSubactionsTable": "spdCompoundActionTable",
    "ipiaCredMngCRLTable": _AUTHORITIES,
    "ipiaIkeActionProposalsTable": "ipiaIkeActionTable",
    "palisadeSelectorTable": "ipiaIpsecActionTable",
}

# Columns that refer to rows by name. The modules say so only in prose.
_NAMES = {
    "spdIngressPolicyGroupName": (GROUPS,),
    "spdEgressPolicyGroupName": (GROUPS,),
    "spdEndGroupName": (GROUPS,),
    "ipsaSaPreActESPTransformName": (_ESP,),
    "ipsaSaPreActAHTransformName": (_AH,),
    "ipsaSaPreActIPCompTransformName": (_IPCOMP,),
    "ipsaSaPreActAHSharedSecretName": (_CREDENTIALS,),
    "ipsaSaPreActESPEncSecretName": (_CREDENTIALS,),
    "ipsaSaPreActESPAuthSecretName": (_CREDENTIALS,),
    "ipsaSaPreActPeerGatewayIdName": (_PEERS,),
    "ipsaPeerIdCredentialName": (_CREDENTIALS,),
    "ipiaIkeIdCredentialName": (_CREDENTIALS,),
    "ipsaCredMngName": (_AUTHORITIES,),
    "ipiaIcmsCredentialName": (_CREDENTIALS,),
    "palisadeCmcCredentialName": (_CREDENTIALS,),
    "ipiaIkeActIdentityContext": (_IDENTITIES,),
    "ipiaIkeActParametersName": (_PARAMETERS,),
    "ipiaIkeActPeerName": (_PEERS,),
    "ipiaIkeActPropName": ("ipiaIkeProposalTable",),
    "ipiaIpsecActParametersName": (_PARAMETERS,),
    "ipiaIpsecActProposalsName": ("ipiaIpsecProposalsTable",),
    # It needs the IKE action of that peer too, and ours have their peer's name.
    "ipiaIpsecActPeerGatewayIdName": (_PEERS, "ipiaIkeActionTable"),
    "ipiaIpsecPropTransformsName": (_TRANSFORM_LISTS,),
    "ipiaIpsecTranTransformName": (_ESP, _AH, _IPCOMP),
}
_NAME_POSITION = {_TRANSFORM_LISTS: 1, _IDENTITIES: 2}  # in the index; elsewhere it is first
_STATUS_COLUMNS = {table.status.name for table in mib.TABLES.values() if table.status}


def unit_of(key: Key) -> Key:
    """The group, compound filter, action or the like that a row is a part of, or else the row."""
    table, index = key
    if table not in _PART_OF and len(index) < 2:
        return key
    position = _NAME_POSITION.get(table, 0)
    return Key(_PART_OF.get(table, table), index[position : position + 1])


def _references(row: Row) -> Iterator[Key]:
    for column, value in row.items():
        if isinstance(value, Key):
            yield unit_of(value)
        elif column == "spdGroupContComponentName":
            yield Key(GROUPS if "spdGroupContComponentType" in row else RULES, (str(value),))
        elif column in _NAMES:
            name = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
            yield from (Key(table, (name,)) for table in _NAMES[column])


class Graph:
    """Rows, gathered into units. A reference leads from one unit to another."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        units = defaultdict(list)
        for key in rows:
            units[unit_of(key)].append(key)
        self.units: dict[Key, list[Key]] = dict(units)

    @property
    def bindings(self) -> list[Key]:
        return [unit for unit in self.units if unit == BINDINGS or unit.table in BINDING_TABLES]

    @cached_property
    def live(self) -> set[Key]:
        """The units that a binding reaches through active rows: those that judge packets."""
        return set(
            self.reach(self.bindings, lambda key: _STATUS_COLUMNS.isdisjoint(self.rows[key]))
        )

    def reach(
        self, roots: Iterable[Key], through: Callable[[Key], bool] = lambda key: True
    ) -> list[Key]:
        """The units that `roots` reach by the rows that pass `through`, each after all it uses."""
        order = []
        seen = set()
        stack = [(root, False) for root in roots]
        while stack:
            unit, expanded = stack.pop()
            if expanded:
                order.append(unit)
            elif unit not in seen and unit in self.units:
                seen.add(unit)
                stack.append((unit, True))
                if unit.table == _CREDENTIALS:  # it must be whole from the start
                    stack.append((Key(_SEGMENTS, unit.instance), False))
                for key in filter(through, reversed(self.units[unit])):
                    stack += [(target, False) for target in _references(self.rows[key])]
        return order
