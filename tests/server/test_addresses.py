import ipaddress

from hypothesis import given, settings
from hypothesis import strategies as st

from palisade.policy.addresses import Addresses, Span, parse_address
from palisade.sequences import longest_rising

seeded = settings(derandomize=True, database=None, deadline=None)
spans = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 8)), max_size=5).map(
    lambda pairs: [Span(first, first + size) for first, size in pairs]
)


def members(spans):
    return {address for first, last in spans for address in range(first, last + 1)}


@seeded
@given(spans, spans)
def test_address_sets_behave_as_sets(one, other):
    a, b = Addresses.of(one), Addresses.of(other)
    assert {address for address in range(50) if address in a} == members(one)
    for result, expected in (
        (a | b, members(one) | members(other)),
        (a & b, members(one) & members(other)),
        (a - b, members(one) - members(other)),
    ):
        assert result == Addresses.of(Span(address, address) for address in expected)


@seeded
@given(
    st.sampled_from([4, 6]).flatmap(
        lambda v: st.lists(st.ip_addresses(v=v), min_size=2, max_size=2)
    )
)
def test_a_range_gives_the_prefixes_that_the_standard_library_gives(ends):
    first, last = sorted(ends)
    expected = [
        (parse_address(str(network[0])), network.prefixlen)
        for network in ipaddress.summarize_address_range(first, last)
    ]
    prefixes = Span.parse(f"{first}-{last}").prefixes()
    assert [(prefix.first, prefix.prefix_length) for prefix in prefixes] == expected


def test_the_two_families_never_join():
    both = Addresses.of([Span.parse("0.0.0.0/0"), Span.parse("::/0")])
    assert [str(span) for span in both.spans] == ["0.0.0.0/0", "::/0"]


@seeded
@given(st.permutations(range(9)))
def test_the_longest_rising_subsequence_is_rising_and_longest(numbers):
    lengths = []
    for number in numbers:
        lengths.append(
            1 + max((n for n, x in zip(lengths, numbers, strict=False) if x < number), default=0)
        )
    positions = longest_rising(numbers)
    assert positions == sorted(positions) == sorted(positions, key=numbers.__getitem__)
    assert len(positions) == max(lengths)
