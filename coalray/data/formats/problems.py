"""What is reported about a dataset's files: problems, and the reasons for leaving a file out."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from pydantic import BaseModel, ConfigDict

_REASONS = {
    "hidden": "hidden or system files",
    "output": "coalray's own outputs",
    "unreadable": "files or folders that cannot be opened",
    "archive": "archives, which must be unpacked",
    "unread-format": "pictures in a format that is not read",
    "video": "videos",
    "mask": "segmentation masks",
    "outside-data-yaml": "files outside the folders that data.yaml names",
    "other-labels": "labels of another set than the one that is used",
    "unlabelled": "photos with no labels",
    "unchecked": "frames that nobody has checked, and their drafts",
    "bad-photo": "photos that cannot be read, and their labels",
    "unusable-box": "photos with an unusable box, and their labels",
    "size-mismatch": "photos of another shape than their labels, and those labels",
    "too-many-objects": "photos with too many objects, and their labels",
    "unreadable-labels": "labels that cannot be read",
    "missing-photo": "labels whose photo is missing",
    "ambiguous-photo": "labels that fit several photos",
    "duplicate-photo": "copies of other photos",
    "leak": "copies of held-out photos",
    "not-a-photo": "files that are not photos",
    "other": "files that are neither photos nor labels in use",
}


class Problem(BaseModel):
    model_config = ConfigDict(frozen=True)

    file: str
    kind: str
    message: str


@dataclass
class Findings:
    """What reading a dataset found, apart from its photos and labels."""

    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Sentences on how something was understood, where nothing needs mending."""
    used: set[str] = field(default_factory=set)
    """The files from which the same photos, labels and splits can be read again."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason why each other file is not used."""

    def report(self, file: str, kind: str, message: str) -> None:
        self.problems.append(Problem(file=file, kind=kind, message=message))

    def leave_out(self, file: str, reason: str, message: str) -> None:
        """Report a problem for which a file is not used."""
        self.report(file, reason, message)
        self.left_out[file] = reason

    def account_for(self, files: Iterable[str]) -> None:
        """Give a reason to each of these files that is not used, and to no other."""
        kinds = {p.file: p.kind for p in self.problems if p.kind in _REASONS}
        reasons = kinds | self.left_out
        unused = [file for file in files if file not in self.used]
        self.left_out = {file: reasons.get(file, "other") for file in unused}
        self.problems = list(dict.fromkeys(self.problems))


class LeftOut(BaseModel):
    """The files that are left out for one reason."""

    reason: str
    files: list[str]

    def __str__(self) -> str:
        first, *others = self.files
        which = f"{first} and {len(others)} more" if others else first
        return f"{_REASONS[self.reason]}: {len(self.files)} ({which})"


def by_reason(left_out: Mapping[str, str]) -> list[LeftOut]:
    files: dict[str, list[str]] = {reason: [] for reason in _REASONS}
    for file, reason in sorted(left_out.items()):
        files[reason].append(file)
    return [LeftOut(reason=reason, files=names) for reason, names in files.items() if names]
