"""The ways in which a stored file gets damaged."""

import os


def zeroed(path):
    """Up to 4 KiB from the middle, where they are not zero already."""
    content = bytearray(path.read_bytes())
    start = next((at for at in range(len(content) // 2, len(content)) if content[at]), 0)
    content[start : start + 4096] = bytes(len(content[start : start + 4096]))
    with path.open("r+b") as file:
        file.write(content)


def cut_short(path):
    os.truncate(path, path.stat().st_size // 2)


def emptied(path):
    os.truncate(path, 0)


def removed(path):
    path.unlink()


DAMAGES = [zeroed, cut_short, emptied, removed]
