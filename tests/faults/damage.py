"""Ways to spoil a file."""

import os

from harness import program


def garbage(file):
    file.write_bytes(program("garbage", file.stat().st_size))


def truncated(file):
    os.truncate(file, file.stat().st_size // 2)


def emptied(file):
    os.truncate(file, 0)


def deleted(file):
    file.unlink()


def altered(file):
    """One bit, in a file that keeps its inode, its size and its time of modification."""
    before = file.stat()
    middle = before.st_size // 2
    with file.open("r+b") as opened:
        (byte,) = os.pread(opened.fileno(), 1, middle)
        os.pwrite(opened.fileno(), bytes([byte ^ 1]), middle)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def contents(folder):
    """Every file below `folder`, by its relative path."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}
