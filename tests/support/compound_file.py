"""Writes a small compound file (MS-CFB), and Outlook messages in one."""

import struct

_FREE, _END, _TABLE = 0xFFFFFFFF, 0xFFFFFFFE, 0xFFFFFFFD


def compound_file(tree):
    """`tree` maps names to bytes (under 4,096 of them) or to trees. All must fit in 60 KB."""
    entries, small, small_table = [], bytearray(), []

    def chain(table, count):
        first = len(table)
        table += [*range(first + 1, first + count), _END][:count]
        return first if count else _END

    def add(name, held, kind):
        entry = {"name": name, "kind": kind, "next": _FREE, "child": _FREE, "at": 0, "size": 0}
        entries.append(entry)
        number = len(entries) - 1
        if isinstance(held, bytes):
            entry.update(kind=2, size=len(held), at=chain(small_table, -(-len(held) // 64)))
            small.extend(held + bytes(-len(held) % 64))
        else:
            for key in sorted(held, key=lambda key: (len(key), key.upper()), reverse=True):
                child = add(key, held[key], 1)
                entries[child]["next"], entry["child"] = entry["child"], child
        return number

    def numbers(values):
        return struct.pack(f"<{len(values)}I", *values) + b"\xff" * (-4 * len(values) % 512)

    add("Root Entry", tree, 5)
    table = [_TABLE]
    entries[0].update(at=chain(table, -(-len(small) // 512)), size=len(small))
    small_sectors = -(-len(small_table) // 128)
    small_at, listed_at = chain(table, small_sectors), chain(table, -(-len(entries) // 4))
    listing = b"".join(
        struct.pack(
            "<64sHBB3I36xIQ",
            *(e["name"].encode("utf-16-le"), 2 * len(e["name"]) + 2, e["kind"], 1),
            *(_FREE, e["next"], e["child"], e["at"], e["size"]),
        )
        for e in entries
    )
    header = struct.pack(
        "<8s16x5H6x10I",
        *(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", 62, 3, 0xFFFE, 9, 6),
        *(0, 1, listed_at, 0, 4096, small_at, small_sectors, _END, 0, 0),
    )
    parts = header.ljust(512, b"\xff"), numbers(table), small, numbers(small_table), listing
    return b"".join(part + bytes(-len(part) % 512) for part in parts)


def outlook_object(properties, start, **children):
    """Properties by number: text, bytes, a small number, or a time in 100 ns since 1601."""
    streams, listed = {}, bytes(start)
    for number, value in properties.items():
        if isinstance(value, int):
            kind = 0x40 if value > 2**32 else 0x03
        else:
            kind, data = (
                (0x102, value) if isinstance(value, bytes) else (0x1F, value.encode("utf-16-le"))
            )
            streams[f"__substg1.0_{number:04X}{kind:04X}"], value = data, len(data)
        listed += struct.pack("<HHIQ", kind, number, 6, value)
    for name, objects in children.items():
        streams |= {f"__{name}_version1.0_#{at:08X}": each for at, each in enumerate(objects)}
    return {"__properties_version1.0": listed, **streams}
