"""Finds instructions that a CPU lacks by their bit patterns."""

import functools
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from torchport.binary.arm_code import kinds_of
from torchport.binary.elf import Elf
from torchport.target import Target, catalog

_BLOCK = 1 << 20
_ENOUGH = 20_000
_NOT_ZERO = re.compile(rb"[^\0]")
_LOOK_BACK = 4
_ALWAYS = 0xE
_ARMV7 = 10
# Compilers for ARMv7 use its new instructions for 9 to 15 words in 1,000.
_ARMV7_SHARE = 0.002


@dataclass(frozen=True)
class Pattern:
    feature: str
    mask: int
    value: int


@functools.cache
def patterns(arch: str | None) -> list[Pattern]:
    table = catalog.load("instructions", dict[str, dict[str, tuple[tuple[int, ...], ...]]]).get(arch or "", {})
    return [Pattern(feature, *pair) for feature, pairs in table.items() for pair in pairs]


def feature_of(word: int, arch: str | None) -> str | None:
    return next((each.feature for each in patterns(arch) if word & each.mask == each.value), None)


def lacking_instructions(
    elf: Elf, target: Target, only: str | None = None, most: float = _ENOUGH
) -> dict[str, list[int]]:
    """For each feature, the file offsets of its uses that no check just before them guards."""
    wanted = [each for each in patterns(target.arch) if target.lacks(each.feature) and only in (None, each.feature)]
    # Thumb code has instructions at every second byte.
    shifts = (0,) if elf.bits == 64 else (0, 2)
    found: dict[str, list[int]] = {}
    places = 0
    for offset, block in elf.code(_BLOCK) if wanted else ():
        places += len(block) // 4 * len(shifts)
        for shift in shifts:
            for feature in dict.fromkeys(each.feature for each in wanted):
                uses = found.setdefault(feature, [])
                for index in _matches(block[shift:], [each for each in wanted if each.feature == feature]):
                    if len(uses) >= most:
                        break
                    if not _is_harmless(elf, feature, place := offset + shift + index):
                        uses.append(place)
    if found.get("atomics"):
        found["atomics"] = [offset for offset, kind in kinds_of(elf, found["atomics"]).items() if kind != "data"]
    # Where code and data mix, some words match by chance.
    chance = dict.fromkeys(found, 0.0)
    for each in wanted if elf.bits == 32 and found else ():
        chance[each.feature] += places / 2 ** each.mask.bit_count()
    return {feature: uses for feature, uses in found.items() if len(uses) > _by_chance(chance[feature])}


def is_compiled_for_armv7(elf: Elf) -> bool:
    """Its attribute alone would also catch an ARMv6 library that chooses a NEON kernel at run time."""
    if elf.arm_architecture() < _ARMV7:
        return False
    if elf.is_entered_in_thumb():
        return True
    words = newer = 0
    for _, block in elf.code(_BLOCK):
        words += len(block) // 4
        newer += sum(1 for _ in _matches(block, patterns("arm-mode")))
    return newer > _ARMV7_SHARE * words


def _is_harmless(elf: Elf, feature: str, offset: int) -> bool:
    if elf.bits == 32:
        return _is_thumb_by_chance(elf, offset)
    return feature == "atomics" and _follows_a_check(elf, offset)


def _is_thumb_by_chance(elf: Elf, offset: int) -> bool:
    """A Thumb call and a branch after it can read as an Arm division. Real Arm code is mostly unconditional."""
    *before, own, after, next_after = elf.read(max(0, offset - 8), 20).ljust(20, b"\xe0")[3::4]
    return own >> 4 == _ALWAYS and (
        offset % 4 > 0 or sum(top >> 4 >= _ALWAYS for top in (*before, after, next_after)) < 2
    )


def _by_chance(expected: float) -> float:
    """More matches than luck would give, even across a wheel's many libraries."""
    return 0 if expected < 0.001 else 4 * expected + 8


def _matches(block: bytes, group: list[Pattern]) -> Iterator[int]:
    """Each of a word's four bytes is looked up in a table, with one bit for each pattern, and the results ANDed."""
    words, survivors = len(block) // 4, -1
    for lane, table in enumerate(_tables(tuple(group))):
        survivors &= int.from_bytes(block[lane : words * 4 : 4].translate(table), "little")
    if survivors:
        yield from (4 * hit.start() for hit in _NOT_ZERO.finditer(survivors.to_bytes(words, "little")))


@functools.cache
def _tables(group: tuple[Pattern, ...]) -> list[bytes]:
    return [
        bytes(
            sum(1 << bit for bit, each in enumerate(group) if byte & each.mask >> shift == each.value >> shift & 255)
            for byte in range(256)
        )
        for shift in (0, 8, 16, 24)
    ]


def _follows_a_check(elf: Elf, offset: int) -> bool:
    """The compilers' outline helpers load a flag (ldrb) and branch on it (cbz) first."""
    before = elf.read(max(0, offset - 4 * _LOOK_BACK), 4 * _LOOK_BACK)
    words = [int.from_bytes(before[index : index + 4], "little") for index in range(0, len(before), 4)]
    return any(
        load & 0xFFC00000 == 0x39400000 and branch >> 24 == 0x34 and load & 31 == branch & 31 in (16, 17)
        for load, branch in itertools.pairwise(words)
    )
