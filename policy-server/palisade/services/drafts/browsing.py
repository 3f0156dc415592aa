"""Looking through the draft."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice

from palisade.editing import outline, references
from palisade.editing.changes import Kind
from palisade.editing.layout import Value
from palisade.editing.outline import Ref, Section
from palisade.errors import InvalidError, MissingError, suggest
from palisade.policy import fields
from palisade.policy.addresses import parse_address
from palisade.services.drafts.reports import Choice, Item, Listing
from palisade.services.drafts.storage import State

MAX_CHOICES = 30


class View:
    """The draft as it was at one moment. Nothing here waits for an analysis or a gateway."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.status = state.status
        self.source = state.text.source

    def names(self, section: Section, policy: str = "") -> list[str]:
        return list(self._values(section, policy))

    def count(self, section: Section, policy: str = "") -> int:
        """Of rules, without a policy, those of all."""
        if section is Section.RULES and not policy:
            return self.state.text.outline.rule_count
        return len(self._values(section, policy))

    def items(
        self,
        section: Section,
        policy: str = "",
        search: str = "",
        skip: int = 0,
        limit: int = 100,
        *,
        around: str | None = None,
    ) -> Listing:
        """Those that hold every word of `search`. An address finds the rules that cover it.

        `around` asks for the page that has an item. A `skip` past the end gives the last page.
        """
        values = self._values(section, policy)
        found = list(values)
        for word in search.casefold().split():
            covering = self._covering(policy, word) if section is Section.RULES else ()
            said = self.state.text.outline.searchable(section, policy)
            found = [name for name in found if name in covering or word in said[name]]
        if around in found:
            skip = found.index(around) // limit * limit
        elif skip >= len(found):
            skip = max(len(found) - 1, 0) // limit * limit
        shown = tuple(self._items(section, policy, found[skip : skip + limit]))
        return Listing(section, policy, shown, skip, len(found), len(values))

    def item(self, ref: Ref) -> Item:
        values = self._values(ref.section, ref.policy)
        if ref.name not in values:
            mend = suggest(ref.name, islice(values, 1000), "It may have been renamed or removed.")
            raise MissingError(f"the draft has no {ref}.", mend)
        return next(self._items(ref.section, ref.policy, [ref.name]))

    def change_count(self) -> int:
        """How many items differ from the revision that the draft is based on."""
        return len(self.state.text.changes_since(self.state.base))

    def used_by(self, ref: Ref) -> list[Ref]:
        return references.users(self.state.text.uses.get(ref, ()))

    def choices(self, section: Section, key: str, search: str = "") -> list[Choice]:
        """The items that a field could name, the best matches first."""
        text = self.state.text.outline
        offered = []
        for target in references.targets(section, key):
            for name, value in text.items(target).items():
                shown = value.get("networks", value) if isinstance(value, dict) else value
                offered.append(Choice(name, target.noun, ", ".join(outline.words(shown)[:4])))
            if target is Section.GATEWAYS and key not in ("hub", "backup", "peer"):
                offered += (Choice(f"tag:{tag}", "tag", "") for tag in text.tags)
        word = search.casefold()
        found = [each for each in offered if word in f"{each.word} {each.detail}".casefold()]
        found.sort(key=lambda choice: not choice.word.casefold().startswith(word))
        return found[:MAX_CHOICES]

    def _values(self, section: Section, policy: str) -> Mapping[str, Value]:
        text = self.state.text.outline
        if section is Section.RULES and policy not in text.items(Section.POLICIES):
            missing = Ref(Section.POLICIES, policy)
            raise MissingError(
                f"the draft has no {missing}.", "It may have been renamed or removed."
            )
        return text.items(section, policy)

    def _items(self, section: Section, policy: str, names: list[str]) -> Iterator[Item]:
        text, base = self.state.text, self.state.base
        values = text.outline.items(section, policy)
        order = ["", *values]
        positions = {name: position for position, name in enumerate(order)}
        changed = text.changes_since(base)
        kinds = {each.item: each.kind for each in changed if each.kind is not Kind.REMOVED}
        for name in names:
            ref, position = Ref(section, name, policy), positions[name]
            users = [] if section.is_list else self.used_by(ref)
            yield Item(
                ref,
                position,
                follows=order[position - 1],
                fields=outline.fields(section, values[name]),
                stamp=text.outline.stamp(ref),
                comment=text.outline.document.comment(
                    outline.container(section, policy), position - 1
                ),
                change=kinds.get(ref),
                users=dict(Counter(user.section for user in users)),
            )

    def _covering(self, policy: str, word: str) -> set[str]:
        """The rules that name an address by way of a prefix, a range or an object."""
        try:
            if not fields.looks_like_address(word):
                return set()
            address = parse_address(word)
        except InvalidError:
            return set()
        rules = (each.rules for each in self.state.text.file().policies if each.name == policy)
        return {
            rule.name
            for rule in next(rules)
            for side in (rule.source, rule.destination)
            if side.text != "any" and address in side.addresses
        }
