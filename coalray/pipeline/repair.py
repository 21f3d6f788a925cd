"""Finished outputs held against their checksums, so that damage is redone and never built upon."""

from collections.abc import Callable

from coalray.inference.card import ModelCard
from coalray.store.folder import Folder
from coalray.store.manifest import Manifest, find_damage


def reopen_if_damaged(folder: Folder, say: Callable[[str], None], model: bool = False) -> None:
    """Without its manifest, the stage runs again: from its last checkpoint, or its sound parts."""
    if not folder.has(Manifest.FILE):
        return
    finding = find_damage(folder)
    if model and not finding:
        missing = not (folder / "model").has(ModelCard.FILE)
        finding = (
            f"{folder}/model is missing"
            if missing
            else find_damage(folder / "model", kind=ModelCard)
        )
    if finding:
        say(f"{finding}. It is made again.")
        folder.remove(Manifest.FILE)
