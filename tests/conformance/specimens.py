"""What the descriptors cannot say: one valid row for each table."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from .manager import OBJECTS, TABLES, instance, oid

HERE, PEER = bytes([192, 0, 2, 1]), bytes([192, 0, 2, 2])
KEY = bytes(range(20))
TRUE, ACCEPT = oid("spdTrueFilter"), oid("spdAcceptAction")
LOOPBACK_INDEX = 1
INBOUND = LOCAL = ID_IPV4 = 1
ESP = 3

X = object()
"""The part of an index that is "base" or 1 in a row that always exists, for others to refer to, and
"probe" or 2 in the row under test."""

# Each table's index, and its values by the ends of their columns' names.
SPECIMENS = {
    "diffServMultiFieldClfrTable": ([X], {"AddrType": "ipv4"}),
    "spdEndpointToGroupTable": ([X, LOOPBACK_INDEX], {"GroupName": "base"}),
    "spdGroupContentsTable": (["base", X], {"ComponentName": "base"}),
    "spdRuleDefinitionTable": ([X], {"Filter": TRUE, "Action": ACCEPT}),
    "spdCompoundFilterTable": ([X], {}),
    "spdSubfiltersTable": (["base", X], {"Subfilter": TRUE}),
    "spdIpOffsetFilterTable": ([X], {"Offset": 8, "FiltType": "equal", "Value": b"\1"}),
    "spdTimeFilterTable": ([X], {}),
    "spdIpsoHeaderFilterTable": (
        [X],
        {"FiltType": b"\xc0", "Classification": "secret", "ProtectionAuth": "genser"},
    ),
    "spdCompoundActionTable": ([X], {}),
    "spdSubactionsTable": (["base", X], {"SubActionName": ACCEPT}),
    "ipsaSaPreconfiguredActionTable": (
        [X, INBOUND],
        {
            "ESPSPI": 4096,
            "ESPTransformName": "base",
            "ESPEncSecretName": "base",
            "PeerGatewayIdName": "base",
        },
    ),
    "ipsaAhTransformTable": ([X], {"Algorithm": 5}),
    "ipsaEspTransformTable": ([X], {"CipherTransformId": 20}),
    "ipsaIpcompTransformTable": ([X], {"TranAlgorithm": 2}),
    "ipsaCredentialTable": (
        [X],
        {"CredType": "sharedSecret", "Credential": KEY, "AdminStatus": "enabled"},
    ),
    "ipsaCredentialSegmentTable": (["long", X], {"Value": KEY}),
    "ipsaPeerIdentityTable": (
        ["base", X],
        {
            "IdType": ID_IPV4,
            "Value": "192.0.2.2",
            "IdAddressType": "ipv4",
            "IdAddress": PEER,
            "CredentialName": "base",
        },
    ),
    "ipiaCredentialFilterTable": (
        [X],
        {"FieldName": "subjectName", "FieldValue": "CN=oslo", "AcceptCredFrom": "base"},
    ),
    "ipiaPeerIdentityFilterTable": ([X], {"IdentityType": 2, "IdentityValue": "oslo.test"}),
    "ipiaIkeActionTable": (
        [X],
        {
            "ParametersName": "base",
            "IdentityType": ID_IPV4,
            "IdentityContext": "base",
            "PeerName": "base",
        },
    ),
    "ipiaIpsecActionTable": (
        [X],
        {"ParametersName": "base", "ProposalsName": "base", "PeerGatewayIdName": "base"},
    ),
    "ipiaSaNegotiationParametersTable": ([X], {}),
    "ipiaIkeActionProposalsTable": (["base", X], {"PropName": "base"}),
    "ipiaIkeProposalTable": (
        [X],
        {"CipherAlgorithm": 7, "HashAlgorithm": 4, "DhGroup": 31, "AuthenticationMethod": 1},
    ),
    "ipiaIpsecProposalsTable": (["base", X, ESP], {"TransformsName": "base"}),
    "ipiaIpsecTransformsTable": ([ESP, "base", X], {"TransformName": "base"}),
    "ipiaIkeIdentityTable": ([LOOPBACK_INDEX, ID_IPV4, X], {"CredentialName": "base"}),
    "ipiaAutostartIkeTable": (
        [X],
        {
            "Action": oid("ipiaIkeActRowStatus", instance("base")),
            "AddressType": "ipv4",
            "SourceAddress": HERE,
            "DestAddress": PEER,
            "Protocol": 0,
        },
    ),
    "ipiaIpsecCredMngServiceTable": ([X], {"DistinguishedName": "CN=ca", "CredentialName": "ca"}),
    "ipiaCredMngCRLTable": (["base", X], {}),
    "ipiaRevokedCertificateTable": (["base", X], {}),
    "palisadeRangeFilterTable": (
        [X],
        {"Field": "source", "AddressType": "ipv4", "First": HERE, "Last": PEER},
    ),
    "palisadeNormalizeTable": ([X], {}),
    "palisadeSynGuardTable": ([X], {}),
    "palisadeSynGuardTrustTable": ([X], {"AddressType": "ipv4", "Address": HERE, "Length": 32}),
    "palisadeRateMonitorTable": ([1], {}),
    "palisadeBandwidthTable": ([X], {}),
    "palisadeBandwidthLinkTable": ([X], {"Rate": 1000}),
    "palisadeKeyTable": ([X], {"Identity": "paris"}),
    "palisadeSelectorTable": (
        ["base", LOCAL, X],
        {"AddressType": "ipv4", "Address": HERE, "PrefixLength": 32},
    ),
}


def _authority():
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=ca")
    now = datetime.now(UTC)
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
    draft = draft.add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
    return draft.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.DER)


# Further rows that always exist: parts that a probe needs, and a bound tunnel to be monitored.
COMPANY = [
    ("ipsaCredentialTable", ["ca"], {"CredType": "x509", "Credential": _authority()}),
    ("ipiaIkeActionProposalsTable", ["probe", 1], {"PropName": "base"}),
    ("spdSubactionsTable", ["probe", 1], {"SubActionName": ACCEPT}),
    ("ipsaCredentialTable", ["long"], {"CredType": "sharedSecret"}),
    (
        "spdRuleDefinitionTable",
        ["tunnel"],
        {
            "Filter": oid("diffServMultiFieldClfrStatus", [1]),
            "Action": oid("ipiaIpsecActRowStatus", instance("base")),
        },
    ),
    ("spdGroupContentsTable", ["base", 0], {"ComponentName": "tunnel"}),
]


def _by_full_name(table, values):
    def column(ending):
        (name,) = (each for each in TABLES[table]["columns"] if each.endswith(ending))
        return name

    return {column(ending): value for ending, value in values.items()}


def index_parts(table, name="probe", number=2):
    columns = (OBJECTS[column] for column in TABLES[table]["index"])
    return [
        (name if column["syntax"] == "text" else number) if part is X else part
        for column, part in zip(columns, SPECIMENS[table][0], strict=True)
    ]


def probe(table):
    """The index of the row under test, and its values."""
    return instance(*index_parts(table)), _by_full_name(table, SPECIMENS[table][1])


def standing_rows():
    roomy = (table for table, (index, _) in SPECIMENS.items() if X in index)
    bases = [(table, index_parts(table, "base", 1), SPECIMENS[table][1]) for table in roomy]
    return [
        (instance(*parts), _by_full_name(table, values) | {TABLES[table]["status"]: "createAndGo"})
        for table, parts, values in bases + COMPANY
    ]
