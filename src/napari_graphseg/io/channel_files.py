"""Telling from their names which files are channels of one image."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import TypeAlias

from ..errors import InputError
from .formats import suffix_of
from .image import MOST_CHANNELS
from .reading import stem_of

ChannelFiles: TypeAlias = dict[Path, str]  # The files of one image, each with the name of its channel.

_SEQUENCES = r"t1(?:c|ce|gd|n|w)?|t2(?:f|s|w)?|flair|adc|dwi|hbv|pd|swi|ct|pet|suv"
_DYES = r"dapi|hoechst|e?[cgry]fp|mcherry|fitc|tritc|txred|cy[2357]|bf|brightfield|dic|phase"
_NUMBERED = r"(?:ch|chan|channel)[ _-]?\d{1,2}|c\d{1,2}|w\d(?:[a-z][a-z\d]*)?"
_TAG = re.compile(rf"(?<![a-z\d])(?:{_SEQUENCES}|{_DYES}|{_NUMBERED})(?![a-z\d])", re.IGNORECASE)
_NNUNET = re.compile(r"(?<=._)\d{4}$")
_TOKEN = re.compile(r"\d+|[^\W\d_]+|.")
_VOLUMES = (".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd")
SEPARATORS = " _-."


def groups_by_name(files: Sequence[Path]) -> Iterator[tuple[str, ChannelFiles]]:
    """The name and the files of each image whose files have the usual names of channels."""
    left = dict.fromkeys(files)
    for name, group in (*_nnunet_groups(files), *_tagged_groups(files)):
        if group.keys() <= left.keys():
            for file in group:
                del left[file]
            yield name, group


def groups_by_pattern(files: Sequence[Path], patterns: Sequence[str]) -> Iterator[tuple[str, ChannelFiles]]:
    """As `groups_by_name`, with a pattern for each channel, such as `*_red.tif`. A star is the same in all."""
    if not patterns:
        return
    if len({pattern.count("*") for pattern in patterns}) > 1 or Path(patterns[0]).name != patterns[0]:
        raise InputError(
            f"The channels {', '.join(patterns)} do not fit together. Give each the same number of stars, and the "
            "first no folder, as in *_red.tif, *_green.tif."
        )
    first = re.compile("(.+)".join(map(re.escape, patterns[0].split("*"))))
    tags, taken = [_tag_of(pattern, patterns) for pattern in patterns], set[Path]()
    for file in files:
        if file not in taken and (found := first.fullmatch(file.name)):
            paths = [Path(os.path.normpath(file.parent / _filled(own, found.groups()))) for own in patterns]
            if len(group := {path: tag for path, tag in zip(paths, tags, strict=True) if path.exists()}) > 1:
                taken |= group.keys()
                yield stem_of(Path("_".join(found.groups()))) if found.groups() else "", group


def patterns_of(files: Sequence[Path]) -> tuple[str, ...]:
    """The patterns for `groups_by_pattern` that take other cases as these files were taken."""
    stems = [_TOKEN.findall(stem_of(file)) for file in files]
    head = _shared(stems)
    tail = _shared([stem[head:][::-1] for stem in stems])
    if any(head < len(stem) for stem in stems):
        # The word before a number, and the separators around them, belong to the channel.
        if head and stems[0][head - 1].isalpha() and all("".join(stem[head:])[:1].isdigit() for stem in stems):
            head -= 1
        if head and stems[0][head - 1] in SEPARATORS:
            head -= 1
        if tail and stems[0][-tail] in SEPARATORS:
            tail -= 1
    before, after = "*" if head else "", "*" if tail else ""
    names = (before + "".join(stem[head : len(stem) - tail]) + after for stem in stems)
    folders = (Path(os.path.relpath(file.parent, files[0].parent)) for file in files)
    endings = (file.name[len(stem_of(file)) :] for file in files)
    return tuple((folder / (name + end)).as_posix() for folder, name, end in zip(folders, names, endings, strict=True))


def _nnunet_groups(files: Sequence[Path]) -> list[tuple[str, ChannelFiles]]:
    """The frames of a film are numbered likewise, so this takes a data set's folder, or several volumes alike."""
    groups: dict[str, ChannelFiles] = defaultdict(dict)
    for file in files:
        if found := _NNUNET.search(stem := stem_of(file)):
            groups[stem[: found.start() - 1]][file] = found[0]
    counts = {len(group) for group in groups.values()}
    if not groups or any([*map(int, group.values())] != [*range(len(group))] for group in groups.values()):
        return []
    folder = files[0].parent
    is_data_set = re.fullmatch("images(Tr|Ts)", folder.name) or (folder / "dataset.json").exists()
    are_volumes = all(suffix_of(file) in _VOLUMES for group in groups.values() for file in group)
    are_alike = len(groups) > 1 and len(counts) == 1 and max(counts) <= MOST_CHANNELS
    return list(groups.items()) if is_data_set or (are_volumes and are_alike) else []


def _tagged_groups(files: Sequence[Path]) -> Iterator[tuple[str, ChannelFiles]]:
    groups: dict[tuple[str, str, str], ChannelFiles] = defaultdict(dict)
    numbered: dict[tuple[str, str], set[str]] = defaultdict(set)
    for file in files:
        stem = stem_of(file)
        for found in reversed([*_TAG.finditer(stem)]):
            groups[stem[: found.start()], stem[found.end() :], suffix_of(file)][file] = found[0]
        for found in re.finditer(r"(?<![a-z\d])[a-z]\d+(?![a-z\d])", stem, re.IGNORECASE):
            numbered[stem[: found.start()], stem[found.end() :]].add(found[0].lower())
    for (before, after, suffix), group in groups.items():
        tags = {tag.lower() for tag in group.values()}
        if numbered[before, after] - tags:  # Beside t3 or B1, t1 is a time point and C1 is a well.
            continue
        is_time = tags <= {"t1", "t2"} and suffix not in _VOLUMES
        is_count = not (before or after) and all(re.fullmatch(r"[cw]\d+", tag) for tag in tags)
        if 1 < len(group) <= MOST_CHANNELS and not is_time and not is_count:
            yield "_".join(filter(None, (before.strip(SEPARATORS), after.strip(SEPARATORS)))), group


def _shared(names: Sequence[Sequence[str]]) -> int:
    """How many words all begin with."""
    return len([*takewhile(lambda words: len(set(words)) == 1, zip(*names, strict=False))])


def _filled(pattern: str, parts: Sequence[str]) -> str:
    return "".join(own + part for own, part in zip(pattern.split("*"), (*parts, ""), strict=True))


def _tag_of(pattern: str, patterns: Sequence[str]) -> str:
    path = Path(pattern)
    return stem_of(path).replace("*", "").strip(SEPARATORS) or path.parent.name or str(patterns.index(pattern) + 1)
