"""The least that reads as a shared library, for any machine."""

import struct
import zipfile

MACHINES = {"x86_64": (62, 64), "aarch64": (183, 64), "armv7l": (40, 32)}


def library(
    arch,
    *,
    needed=(),
    versions=(),
    symbols=(),
    undefined=(),
    code=b"",
    text=b"",
    align=65536,
    fatbin=b"",
    data=b"",
    more=(),
):
    """Each of `symbols` is a function that spans all of `code`. Each of `undefined` has the last of `versions`.

    Each of `more` is a section's name, type and content.
    """
    machine, bits = MACHINES[arch]
    word, strings = "Q" if bits == 64 else "I", bytearray(b"\0")

    def name(value):
        strings.extend(value.encode() + b"\0")
        return len(strings) - len(value) - 1

    def symbol(value, section):
        start, size = (256, len(code)) if section else (0, 0)
        if bits == 64:
            return struct.pack("<IBxHQQ", name(value), 0x12, section, start, size)
        return struct.pack("<IIIBxH", name(value), start, size, 0x12, section)

    table = bytes(24 if bits == 64 else 16) + b"".join(
        [*(symbol(each, 1) for each in symbols), *(symbol(each, 0) for each in undefined)]
    )
    dynamic = b"".join(struct.pack(f"<2{word}", 1, name(each)) for each in needed) + bytes(bits // 4)
    needs = struct.pack("<HHIII", 1, len(versions), name("libc.so.6"), 16, 0)
    needs += b"".join(struct.pack("<IHHII", 0, 0, 2, name(each), 16) for each in versions)
    # name, type, flags, content, entry size
    sections = [
        (".text", 1, 6, code, 0),
        (".rodata", 1, 2, text, 0),
        (".dynsym", 11, 2, table, 24 if bits == 64 else 16),
    ]
    sections += [(".dynamic", 6, 2, dynamic, bits // 4), (".nv_fatbin", 1, 2, fatbin, 0), (".data", 1, 3, data, 0)]
    sections += [
        (".gnu.version", 0x6FFFFFFF, 2, bytes(2) + b"\1\0" * len(symbols) + b"\2\0" * len(undefined), 2)
    ] * bool(versions)
    sections += [(".gnu.version_r", 0x6FFFFFFE, 2, needs, 0)] * bool(versions)
    sections += [(label, kind, 0, content, 0) for label, kind, content in more]
    names = [name(section[0]) for section in sections] + [name(".dynstr")]
    sections.append((".dynstr", 3, 2, bytes(strings), 0))
    layout = f"<II4{word}II2{word}"
    body, headers = b"", bytes(struct.calcsize(layout))
    for offset, (_, kind, flags, content, entry) in zip(names, sections, strict=True):
        place = 256 + len(body)
        link = 3 if kind == 0x6FFFFFFF else len(sections)
        headers += struct.pack(layout, offset, kind, flags, place, place, len(content), link, 1, 1, entry)
        body += content
    end = 256 + len(body)
    load = (
        struct.pack("<II6Q", 1, 5, 0, 0, 0, end, end, align)
        if bits == 64
        else struct.pack("<8I", 1, 0, 0, 0, end, end, 5, align)
    )
    size = 64 if bits == 64 else 52
    header = (
        b"\x7fELF"
        + bytes([bits // 32, 1, 1]).ljust(12, b"\0")
        + struct.pack(
            f"<HHI3{word}I6H",
            3,
            machine,
            1,
            0,
            size,
            end,
            0,
            size,
            len(load),
            1,
            struct.calcsize(layout),
            len(sections) + 1,
            len(sections),
        )
    )
    return (header + load).ljust(256, b"\0") + body + headers


def fatbin(*entries, version=(7, 8), image=bytes(8)):
    """Each entry is ("sass", "ptx" or "lto", a capability such as 61)."""
    kinds = {"ptx": 1, "sass": 2, "lto": 8}
    body = b"".join(
        struct.pack("<H2xIQ8xHHI", kinds[kind], 32, len(image), *version[::-1], number) + image
        for kind, number in entries
    )
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def wheel(folder, filename, files, requires=()):
    name, version = filename.split("-")[:2]
    with zipfile.ZipFile(folder / filename, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in files.items():
            archive.writestr(path, content)
        metadata = f"Name: {name}\nVersion: {version}\n" + "".join(f"Requires-Dist: {each}\n" for each in requires)
        archive.writestr(f"{name}-{version}.dist-info/METADATA", metadata)
        archive.writestr(f"{name}-{version}.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    return folder / filename
