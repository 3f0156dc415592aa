"""Changing the draft. A change is stored whole, or refused with its cause and its mend."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from palisade.editing import changes, items, lines, recipes
from palisade.editing.outline import Outline, Ref, Section
from palisade.errors import ConflictError, InvalidError, StaleError, count, quote
from palisade.policy import reader
from palisade.services.access.roles import person_of
from palisade.services.audit import Audit
from palisade.services.drafts.browsing import View
from palisade.services.drafts.storage import State, Storage
from palisade.services.drafts.texts import NAME, Text

QUICK_TO_READ = 200  # rules


@dataclass(frozen=True)
class Edits:
    """Methods raise PolicyError or InvalidError; ConflictError if someone else came first."""

    storage: Storage
    audit: Audit

    @property
    def person(self) -> str:
        """Who acts. A token counts as its owner, or one person could pass for two."""
        return person_of(self.audit.actor)

    def view(self) -> View:
        return View(self.storage.load())

    def add(self, ref: Ref, fields: items.Patch, *, before: str | None = None) -> Ref:
        """A rule or a test goes `before` another, or else last."""
        with self._editing() as state:
            old = state.text.outline
            last = len(View(state).names(ref.section, ref.policy))
            index = last if before is None else _index(old, ref, before)
            if ref.section is Section.TESTS:
                ref = Ref(ref.section, str(index + 1))
            self._store_item(state, items.add(old, ref, fields, index), ref, "add")
            return ref

    def change(self, ref: Ref, stamp: str, fields: items.Patch, *, name: str | None = None) -> Ref:
        """Fields that are not given stay. Whatever uses the item follows a new `name`."""
        with self._editing() as state:
            _check_stamp(state, ref, stamp)
            old = state.text.outline
            edited = items.change(old, ref, fields)
            differences = changes.within(old, edited, ref.section, ref.policy)
            keys = sorted({key for each in differences for key in (*each.before, *each.after)})
            if name is None or name == ref.name or ref.section is Section.TESTS:
                self._store_item(state, edited, ref, "change", ", ".join(keys))
                return ref
            renamed = Ref(ref.section, name, ref.policy)
            detail = ", ".join([f"was {quote(ref.name)}", *keys])
            self._store_item(state, items.rename(edited, ref, name), renamed, "rename", detail)
            return renamed

    def move(
        self, ref: Ref, follows: str, *, before: str | None = None, to: int | None = None
    ) -> None:
        """Put a rule, a policy or a test `before` another, or at position `to`, or else last."""
        with self._editing() as state:
            old = state.text.outline
            _index(old, ref, ref.name)
            item, total = View(state).item(ref), len(old.items(ref.section, ref.policy))
            if item.follows != follows:
                raise ConflictError(
                    f"someone changed the order around {ref} after you saw it.",
                    "Look at the new order, and move it again if need be.",
                )
            if before is not None:
                index = _index(old, ref, before)
                index -= index >= item.position
            elif to is None or 1 <= to <= total:
                index = (to or total) - 1
            else:
                raise InvalidError(f"there is no position {to}.", f"Give one from 1 to {total:,}.")
            detail = f"from position {item.position} to {index + 1}"
            self._store_item(state, items.move(old, ref, index), ref, "move", detail)

    def remove(self, ref: Ref, stamp: str) -> None:
        with self._editing() as state:
            _check_stamp(state, ref, stamp)
            self._store_item(state, items.remove(state.text.outline, ref), ref, "remove")

    def add_tunnel(self, tunnel: recipes.Tunnel) -> None:
        """Add all that two gateways need to protect the traffic between their networks."""
        with self._editing() as state:
            text = _checked(recipes.add_tunnel(state.text.outline, tunnel))
            self._store(state, text, "add", f"tunnel {tunnel.near.name} to {tunnel.far.name}")

    def replace(self, version: str, data: bytes, name: str = NAME) -> None:
        """Make the draft a whole policy file, just as it is written."""
        text = Text.read(data, name)
        with self._editing(version) as state:
            self._store(state, text, "replace", name)

    def absorb(self, data: bytes, name: str = NAME) -> None:
        """Add the items of another policy file to the draft's."""
        other = Text.read(data, name).outline
        with self._editing() as state:
            self._store(state, _checked(items.absorb(state.text.outline, other)), "import", name)

    def restore(self, version: str, revision: int) -> None:
        """Make the draft an earlier revision, to be reviewed like any other change."""
        with self._editing(version) as state:
            text = self.storage.revision(revision)
            self._store(
                state, text, "restore", f"revision {revision}", based_on=state.status.latest
            )

    def discard(self, version: str) -> None:
        with self._editing(version) as state, self.audit.database.transaction() as session:
            if state.status.edited:
                self.storage.clear(session)
                authors = ", ".join(state.status.authors)
                self.audit.record("draft discard", "", f"edits by {authors}", within=session)

    def clashes(self) -> list[lines.Clash]:
        """Where the draft and the revisions made since its start changed the same lines."""
        return self._merged(self.storage.load(), lines.Side.OURS)[1]

    def catch_up(self, version: str, latest: int, prefer: lines.Side | None = None) -> None:
        """Bring in the revisions up to `latest`. If they clash with the draft, a side must win."""
        with self._editing(version) as state:
            if state.status.latest != latest:
                cause = f"revision {state.status.latest} was made after you looked."
                raise ConflictError(cause, "Look again at what would be brought in.")
            source, clashes = self._merged(state, prefer or lines.Side.OURS)
            if clashes and prefer is None:
                raise ConflictError(
                    f"the draft and revision {latest} clash in {count(len(clashes), 'place')}.",
                    "Choose whose lines to keep there.",
                )
            detail = f"{prefer} kept in {count(len(clashes), 'place')}" if clashes else ""
            text = Text.read(source.encode())
            self._store(state, text, "catch-up", f"revision {latest}", detail, based_on=latest)

    @contextmanager
    def _editing(self, version: str | None = None) -> Iterator[State]:
        """The draft, which nobody else can change meanwhile. With `version`, only if it is that."""
        with self.audit.database.lock("draft"):
            state = self.storage.load()
            if version is not None and version != state.status.version:
                raise StaleError(
                    f"{_last_author(state)} changed the policy after you saw it.",
                    "Look at what it says now, and try again.",
                )
            yield state

    def _merged(self, state: State, prefer: lines.Side) -> tuple[str, list[lines.Clash]]:
        theirs = self.storage.revision(state.status.latest)
        return lines.merge(state.base.source, state.text.source, theirs.source, prefer)

    def _store_item(
        self, state: State, edited: Outline, ref: Ref, verb: str, detail: str = ""
    ) -> None:
        # A rule is right or wrong by itself, so among many it is read alone. The whole is read
        # in the background, and again before a deployment.
        is_one_of_many = ref.section is Section.RULES and edited.rule_count > QUICK_TO_READ
        if is_one_of_many and (excerpt := items.excerpt(edited, ref)):
            reader.parse(excerpt.encode(), NAME)
            text = Text(edited.text, outline=edited)
        else:
            text = _checked(edited)
        subject = f"{ref} of {quote(ref.policy)}" if ref.policy else str(ref)
        self._store(state, text, verb, subject, detail)

    def _store(
        self,
        state: State,
        text: Text,
        verb: str,
        subject: str,
        detail: str = "",
        based_on: int | None = None,
    ) -> None:
        status = state.status
        based_on = status.based_on if based_on is None else based_on
        if (text.digest, based_on) == (state.text.digest, status.based_on):
            return
        authors = [*(name for name in status.authors if name != self.person), self.person]
        is_undone = text.digest == self.storage.revision(based_on).digest
        with self.audit.database.transaction() as session:
            if is_undone:
                self.storage.clear(session)
            else:
                self.storage.save(session, text, based_on, authors)
            self.audit.record(f"draft {verb}", subject, detail, within=session)


def _checked(edited: Outline) -> Text:
    return Text(edited.text, outline=edited, file=reader.parse(edited.text.encode(), NAME))


def _last_author(state: State) -> str:
    return quote(state.status.authors[-1]) if state.status.authors else "someone"


def _index(draft: Outline, beside: Ref, name: str) -> int:
    ref = Ref(beside.section, name, beside.policy)
    if draft.value(ref) is None:
        raise ConflictError(
            f"{ref} was removed or renamed after you saw it.", "Look at the list as it is now."
        )
    return draft.index(ref)


def _check_stamp(state: State, ref: Ref, stamp: str) -> None:
    _index(state.text.outline, ref, ref.name)
    if state.text.outline.stamp(ref) != stamp:
        raise StaleError(
            f"someone changed {ref} after you opened it.",
            "Compare it with what you meant to do, and try again.",
        )
