"""The images that the tests run: the one from `make image`, and one for workers."""

import json
import shutil
import tarfile
from pathlib import Path

import outside
from e2e.kube import run
from harness import BINARY, REPOSITORY

ARCHIVE = REPOSITORY / "target/image/tpucache.tar"
WORKER = "tpucache-worker:e2e"

WORKER_RECIPE = """
FROM scratch
COPY rootfs /
ENV PATH=/opt/shared/python/bin:/usr/local/bin:/bin HOME=/tmp
"""
RELEASE_RECIPE = """
FROM scratch
COPY rootfs /
ENV PATH=/usr/local/bin
USER 65532:65532
"""
# Since glibc 2.34 these are empty, but Python and its wheels still ask for them.
GLIBC_STUBS = ("libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1")


def built() -> str:
    """The name of the image that `make image` built."""
    assert ARCHIVE.exists(), f"there is no {ARCHIVE}: run `make image`"
    with tarfile.open(ARCHIVE) as archive:
        return json.load(archive.extractfile("manifest.json"))[0]["RepoTags"][0]


def python_with_jax() -> Path:
    """An environment without tpucache, as in a stock image. Pods mount it."""
    warm_up = "import jax; jax.jit(jax.grad(jax.numpy.tanh))(1.0)"
    return outside.python_to_mount("worker-python", "3.12", "jax==0.12.1", warm_up=warm_up)


def worker(scratch: Path) -> Path:
    """An archive of WORKER: busybox, the tpucache program, and the glibc that Python needs."""
    root = scratch / "rootfs"
    run(REPOSITORY / "image/add-programs", root, BINARY)
    (libc,) = root.rglob("libc.so.6")
    for stub in GLIBC_STUBS:
        shutil.copy(Path("/", libc.relative_to(root)).with_name(stub), libc.parent)
    (root / "bin").mkdir()
    shutil.copy(run("which", "busybox").text.strip(), root / "bin")
    for applet in ("cat", "env", "sh", "sleep", "test", "wget"):
        (root / "bin" / applet).symlink_to("busybox")
    (root / "tmp").mkdir()
    (root / "tmp").chmod(0o1777)
    (scratch / "Containerfile").write_text(WORKER_RECIPE)
    archive = scratch / "worker.tar"
    run("buildah", "build", "--quiet", "--tag", f"docker-archive:{archive}:{WORKER}", scratch)
    return archive


def renamed(name: str, scratch: Path) -> Path:
    """An archive of the built image under another name, as a new release would have."""
    archive = scratch / "renamed.tar"
    image = run("buildah", "pull", "--quiet", f"docker-archive:{ARCHIVE}").text.strip()
    run("buildah", "push", "--quiet", image, f"docker-archive:{archive}:{name}")
    return archive


def with_programs_of(release: Path, name: str, scratch: Path) -> Path:
    """An archive of the image as that release has it."""
    folder, archive = scratch / "released", scratch / "released.tar"
    run(REPOSITORY / "image/add-programs", folder / "rootfs", *(release / "bin").iterdir())
    package = folder / "rootfs/opt/tpucache/python"
    shutil.copytree(release / "python/tpucache", package / "tpucache")
    run("strip", package / "tpucache/_native.abi3.so")
    for file in ("python/_tpucache_hook.py", "image/sitecustomize.py"):
        shutil.copy(release / file, package)
    (folder / "rootfs/tmp").mkdir()
    (folder / "Containerfile").write_text(RELEASE_RECIPE)
    run("buildah", "build", "--quiet", "--tag", f"docker-archive:{archive}:{name}", folder)
    return archive
