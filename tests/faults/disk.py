"""A small, real ext4 file system for a node's data, which can fill up or turn read-only.

It is mounted in a namespace of its own and reached through /proc, so the machine's own mounts are
never touched, and it vanishes with the process that holds it.
"""

import errno
import os
import subprocess
from pathlib import Path

from harness import MIB, Cluster, Node

MOUNT_AND_HOLD = 'mount -o loop,errors=remount-ro "$0" "$1" && echo mounted && exec cat'


class Disk:
    """Mounted at the data directory of a node that has not started yet, as a volume would be."""

    def __init__(
        self, cluster: Cluster, node: Node, size: int = 32 * MIB, inodes: int | None = None
    ) -> None:
        image, mount_point = node.data_dir / "image", node.data_dir / "mounted"
        mount_point.mkdir(parents=True)
        mkfs = ["mkfs.ext4", "-q", "-b", "4096", "-m", "0", image, f"{size // 1024}k"]
        mkfs[1:1] = ["-N", str(inodes)] if inodes else []
        subprocess.run(mkfs, check=True, capture_output=True)
        command = ("unshare", "--mount", "sh", "-c", MOUNT_AND_HOLD, image, mount_point)
        holder = cluster.spawn("disk", *command, piped=True)
        assert holder.popen.stdout.readline(), f"cannot mount a disk: {holder.log()}"
        node.data_dir = self._root = Path(f"/proc/{holder.pid}/root{mount_point}")
        self._ballast = self._root / "ballast"

    def fill(self, leaving: int = 0) -> None:
        """Another program takes all the free space but `leaving` bytes."""
        with self._ballast.open("ab", buffering=0) as ballast:
            # Blocks that were freed a moment ago come back only once the journal is committed.
            for piece in (MIB, 4096):
                os.fsync(ballast.fileno())
                try:
                    while True:
                        os.posix_fallocate(ballast.fileno(), ballast.seek(0, os.SEEK_END), piece)
                except OSError as error:
                    assert error.errno == errno.ENOSPC
            ballast.truncate(ballast.seek(0, os.SEEK_END) - leaving)
            os.fsync(ballast.fileno())

    def make_room(self) -> None:
        self._ballast.unlink()

    def turn_read_only(self) -> None:
        """As after an I/O error: the kernel refuses all writes, even to files that are open."""
        device = self._root.stat().st_dev
        name = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}").resolve().name
        Path("/sys/fs/ext4", name, "trigger_fs_error").write_text("a test of tpucache")
