"""Keeping a user's secrets and absolute paths out of a study's settings and stored text."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from study.settings import document
from study.settings.document import Node
from study.settings.kinds import Argument, FileName
from study.settings.schema import SETTINGS
from study.settings.study_file.grid import Block
from study.settings.user_files.attachments import Attachment, Attachments, for_other_machine
from study.support.errors import StudyError
from study.support.privacy import placeholders
from study.support.privacy.secrets import is_secret, redact

FOR_ANCHORS = ("x-", "_")  # how those keys of a study file start that only define anchors
_ASSIGNMENT = re.compile(r"""(?<![\w.-])([\w.-]+)["']?[ \t]*[:=][ \t]*["']?(?=([^\s"',{}\[\]]+))""")


def concealed(node: Node, base: Path, key: str = "") -> Node:
    """Return a study's tree with placeholders for its secrets, and without absolute paths."""
    if isinstance(node.value, dict):
        items = {name: concealed(x, base, f"{key}.{name}") for name, x in node.value.items()}
        return replace(node, value=items)
    if isinstance(node.value, list):
        return replace(node, value=[concealed(item, base, key) for item in node.value])
    key = re.sub(r"^\.(grid\.|search\.)?", "", key)
    if ".args." not in key:
        names_file = key in SETTINGS and isinstance(SETTINGS[key].kind, FileName)
        if names_file or ".py:" in node.value:
            return replace(node, value=placeholders.shorten_paths(node.value.strip(), base))
        return node
    if placeholders.found_in(node.value):
        return node
    if is_secret(key, node.value):
        return replace(node, value=placeholders.for_secret(Argument().read(key, node)))
    return replace(node, value=placeholders.with_folder_placeholders(node.value))


def hidden_values(blocks: list[Block]) -> placeholders.Values:
    """Return the values of the placeholders in the arguments, or raise if one is not the user's."""
    values: placeholders.Values = {}
    for key, axis in (item for block in blocks for item in block.items() if ".args." in item[0]):
        for value, place in axis:
            values |= placeholders.values_in(text := str(value))
            if unknown := set(placeholders.found_in(text)) - values.keys():
                cause = f"{min(unknown)} hides someone else's value; give yours instead"
                raise StudyError(f"{place}: {key}: {cause}")
    return values


def stored_text(text: str, written: Node, root: Node, base: Path) -> str:
    """Return a study file's text as results keep it. `root` is `written` after `concealed`.

    A secret can be spelt in many ways, so a file that has one is written anew from its tree.
    """
    if placeholders.found_in(document.to_text(root)) and root != written:
        assert isinstance(root.value, dict)
        used = {key: x for key, x in root.value.items() if not key.startswith(FOR_ANCHORS)}
        text = document.to_text(replace(root, value=used)) + "\n"
    return without_private_text(text, base)


def without_private_text(text: str, base: Path) -> str:
    """Return any text, such as a comment or a traceback, without secrets and absolute paths."""
    for name, value in _ASSIGNMENT.findall(text):
        if is_secret(name, value) and not placeholders.found_in(value):
            spelt = rf"""({re.escape(name)}["']?[ \t]*[:=][ \t]*["']?){re.escape(value)}"""
            text = re.sub(spelt, r"\1***", text)
    return placeholders.shorten_paths(redact(text), base)


def hide_folders(attachments: Attachments) -> Attachments:
    """Return the attachments with placeholders for the folders that lead to the user's files.

    The folders below and beside the code keep their names, so relative paths still work.
    """
    code = [a for a in attachments.values() if a.module]
    anchors = {PurePosixPath(path) for a in code for path in (a.folder, a.home) if path}
    tops, roots = {anchor.parts[:2] for anchor in anchors}, {a.root for a in code}
    for path in paths_in(attachments):
        if (apart := PurePosixPath(path)).parts[:2] not in tops:
            anchors.add(apart if path in roots else apart.parent)
    hidden = {folder for anchor in anchors for folder in (anchor, *anchor.parents)}

    def stored(text: str) -> str:
        steps = [*reversed((path := PurePosixPath(text)).parents), path][1:]
        names = (placeholders.for_folder(str(x)) if x in hidden else x.name for x in steps)
        return "/" + "/".join(names)

    return {key: _move_paths(a, stored) for key, a in attachments.items()}


def restore_folders(attachments: Attachments) -> Attachments:
    """Return stored attachments with their real folders, as far as those are this user's."""

    def real(path: str) -> str:
        names = placeholders.found_in(path)
        if not names or not (known := placeholders.values_in(names[-1])):
            return path
        return str(known[names[-1]]) + path.rpartition(names[-1])[2]

    moved = {key: _move_paths(a, real) for key, a in attachments.items()}
    foreign = {key: a for key, a in moved.items() if placeholders.found_in(a.folder)}
    return moved | for_other_machine(foreign)


def paths_in(attachments: Attachments) -> Iterator[str]:
    for a in attachments.values():
        folders = (a.root, a.folder, a.home) if a.module else ()
        files = (a.path, *(file.path for file in a.declared), *(a.reads or ()))
        yield from filter(None, (*folders, *files))


def _move_paths(a: Attachment, move: Callable[[str], str]) -> Attachment:
    """Return the attachment with each path moved, and without the values of its placeholders."""
    if a.module:
        a = replace(a, root=move(a.root), folder=move(a.folder), home=a.home and move(a.home))
    declared = [replace(file, path=move(file.path)) for file in a.declared]
    reads = a.reads and {move(path): digest for path, digest in a.reads.items()}
    return replace(a, values={}, path=a.path and move(a.path), declared=declared, reads=reads)
