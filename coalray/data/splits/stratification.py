"""Dealing groups of photos out to the splits, so that each split has its part of every class.

A group's split follows from a hash of its own pixels, so adding groups moves few others.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from coalray.data.photo import Photo
from coalray.data.sample import SPLITS, Split
from coalray.store.fingerprints import fingerprint

SIZE_TOLERANCE = 0.3
"""A held-out split is rebalanced if it misses its wanted size by more than this fraction."""
_MIN_TRAIN_GROUPS = 2
"""Rebalancing leaves this many groups in train, since a class cannot be learnt without any."""
_MIN_TRAIN_KEPT = 0.55
"""Rebalancing for one class leaves each other class this fraction of its wanted training photos."""
_PASSES = 2
"""Test may return groups to train that validation wanted, so the classes are visited twice."""
_CLEAR_BELT = ""


def strata(photo: Photo) -> set[str]:
    """Return the classes that a photo counts for. Clear belts are one more class."""
    return set(photo.labels) or {_CLEAR_BELT}


def stratify(
    groups: Sequence[Sequence[Photo]],
    fixed: Sequence[Split | None],
    fractions: Mapping[Split, float],
    seed: int,
) -> list[Split]:
    """Split the groups by their hashes, then rebalance, because a few hashes fall unevenly.

    A group keeps the split that it has in `fixed`. Rare classes are served first.
    """
    assignment = _Assignment(groups, fixed, fractions, seed)
    totals = assignment.totals
    rarest_first = sorted(totals, key=lambda label: (totals[label], label))
    for _ in range(_PASSES):
        served: set[str] = set()
        for label in rarest_first:
            for held_out in fractions:
                candidates = assignment.candidates(label, held_out, served)
                assignment.fill(label, held_out, candidates)
                assignment.give_back(label, held_out, candidates[::-1], served)
            assignment.prefer_validation_to_test(label)
            served.add(label)
    return [group.split for group in assignment.groups]


@dataclass
class _Group:
    counts: Counter[str]
    """The number of its photos that show each class."""
    hash: float
    split: Split = "train"
    is_large: bool = False
    """Whether it alone would overfill a held-out split, and so is taken only as a last resort."""


class _Assignment:
    """The split of each group, with running counts of each class's photos and groups by split."""

    def __init__(
        self,
        groups: Sequence[Sequence[Photo]],
        fixed: Sequence[Split | None],
        fractions: Mapping[Split, float],
        seed: int,
    ) -> None:
        self.fractions = fractions
        self.totals = Counter(label for group in groups for p in group for label in strata(p))
        self.groups: list[_Group] = []
        self.movable: dict[str, list[_Group]] = defaultdict(list)
        self.photos_in: dict[Split, Counter[str]] = {split: Counter() for split in SPLITS}
        self.groups_in: dict[Split, Counter[str]] = {split: Counter() for split in SPLITS}
        for photos, split in zip(groups, fixed, strict=True):
            counts = Counter(label for photo in photos for label in strata(photo))
            group = _Group(counts, _unit_hash(photos, seed))
            limit = (1 + SIZE_TOLERANCE) * max(fractions.values())
            group.is_large = any(n > limit * self.totals[label] for label, n in counts.items())
            group.split = split or self._first_choice(group)
            self._count(group, +1)
            self.groups.append(group)
            if split is None:
                for label in counts:
                    self.movable[label].append(group)

    def candidates(self, label: str, held_out: Split, served: set[str]) -> list[_Group]:
        """List a class's groups in the order in which a held-out split takes them."""

        def order(group: _Group) -> tuple[bool, bool, float]:
            # Validation takes the lowest hashes and test the highest.
            rank = -group.hash if held_out == "test" else group.hash
            return group.is_large, not served.isdisjoint(group.counts), rank

        return sorted(self.movable[label], key=order)

    def fill(self, label: str, held_out: Split, candidates: list[_Group]) -> None:
        """Move groups out of train until a held-out split has enough photos of the class."""
        for group in candidates:
            held = self.photos_in[held_out][label]
            if held >= self._minimum(label, held_out):
                return
            missing = self.fractions[held_out] * self.totals[label] - held
            brings_it_closer = group.counts[label] < 2 * missing
            is_welcome = held == 0 or brings_it_closer
            if group.split == "train" and is_welcome and self._train_can_spare(group, label):
                self._move(group, held_out)

    def give_back(
        self, label: str, held_out: Split, candidates: list[_Group], served: set[str]
    ) -> None:
        """Return groups to train if a held-out split has too much of a class, or train has none."""
        maximum = self.fractions[held_out] * self.totals[label] * (1 + SIZE_TOLERANCE)
        for group in candidates:
            if group.split != held_out:
                continue
            too_large = self.photos_in[held_out][label] > maximum
            # Giving a group back must not take the split below its minimum for any class so far.
            can_spare = all(
                self.photos_in[held_out][name] - count > self._minimum(name, held_out)
                for name, count in group.counts.items()
                if name == label or name in served
            )
            if (too_large and can_spare) or self.groups_in["train"][label] == 0:
                self._move(group, "train")

    def prefer_validation_to_test(self, label: str) -> None:
        """Give a class validation photos first, since its threshold is chosen on them."""
        in_test = [group for group in self.movable[label] if group.split == "test"]
        if self.photos_in["val"][label] == 0 and in_test:
            self._move(in_test[0], "val")

    def _first_choice(self, group: _Group) -> Split:
        if group.is_large:
            return "train"
        if group.hash < self.fractions["val"]:
            return "val"
        return "test" if group.hash > 1 - self.fractions.get("test", 0) else "train"

    def _minimum(self, label: str, held_out: Split) -> float:
        return self.fractions[held_out] * self.totals[label] * (1 - SIZE_TOLERANCE)

    def _train_can_spare(self, group: _Group, label: str) -> bool:
        floor = _MIN_TRAIN_KEPT * (1 - sum(self.fractions.values()))
        return self.groups_in["train"][label] > _MIN_TRAIN_GROUPS and all(
            self.photos_in["train"][name] - count >= floor * self.totals[name]
            for name, count in group.counts.items()
        )

    def _move(self, group: _Group, target: Split) -> None:
        self._count(group, -1)
        group.split = target
        self._count(group, +1)

    def _count(self, group: _Group, sign: int) -> None:
        for label, count in group.counts.items():
            self.photos_in[group.split][label] += sign * count
            self.groups_in[group.split][label] += sign


def _unit_hash(photos: Sequence[Photo], seed: int) -> float:
    """Hash a group to a number between 0 and 1."""
    hex_digits = fingerprint(seed, min(photo.pixels for photo in photos))
    hash_range: int = 16 ** len(hex_digits)
    return int(hex_digits, 16) / hash_range
