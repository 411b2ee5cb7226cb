"""The `.npz` container: written atomically, and read within limits."""

import io
import math
import os
import secrets
import shutil
import zipfile
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from skensemble._state.encode import PLAIN_KINDS
from skensemble.persistence._budget import Budget

_DOCUMENT, _SKOPS = "skensemble", "skops"
# `save` does not compress. A model that someone has zipped again shrinks far less than this,
_MAX_COMPRESSION = 100
# apart from a few flags for each column of very wide data.
_FLAG_BYTES = 8 * 2**20


class Archive(NamedTuple):
    """The contents of a model file."""

    document: str
    arrays: list[np.ndarray]
    skops: bytes | None


def write_archive(path: str, archive: Archive) -> None:
    """Write beside the target, and rename once all of it is on disk."""
    members = {_DOCUMENT: np.frombuffer(archive.document.encode(), np.uint8)}
    members |= {f"pool{number}": array for number, array in enumerate(archive.arrays)}
    if archive.skops is not None:
        members[_SKOPS] = np.frombuffer(archive.skops, np.uint8)
    target = Path(path).resolve()  # so that a symbolic link stays one
    if target.exists() and not target.is_file():
        raise ValueError(f"path must name a regular file, and {path} is not one.")
    partial = target.with_name(f".skensemble-{secrets.token_hex(8)}.tmp")
    try:
        with open(partial, "xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            np.savez(file, **members)  # type: ignore[arg-type]
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)


def open_zip(file: IO[bytes], max_bytes: int) -> zipfile.ZipFile:
    """Open a zip file, unless it unpacks to too much. zipfile stops at the declared sizes."""
    size = file.seek(0, os.SEEK_END)
    archive = zipfile.ZipFile(file)
    members = archive.infolist()
    unpacked = sum(member.file_size for member in members)
    if unpacked > max_bytes:
        raise ValueError(f"It unpacks to {unpacked} bytes, over the limit max_bytes={max_bytes}.")
    if unpacked > _MAX_COMPRESSION * size + _FLAG_BYTES:
        raise ValueError(f"It unpacks to over {_MAX_COMPRESSION} times its size, the limit.")
    if {member.compress_type for member in members} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise ValueError("It is compressed with another method than deflate.")
    return archive


def read_archive(file: IO[bytes], max_bytes: int) -> tuple[Archive, Budget]:
    """Read all members, which verifies their checksums. Also return what they may expand to."""
    with open_zip(file, max_bytes) as archive:
        if f"{_DOCUMENT}.npy" not in archive.namelist():
            raise ValueError("skensemble.save did not write it.")
        members = {each.filename: _flat_array(archive, each) for each in archive.infolist()}
    budget = Budget(file.seek(0, os.SEEK_END), sum(array.nbytes for array in members.values()))
    document, skops = members.pop(f"{_DOCUMENT}.npy"), members.pop(f"{_SKOPS}.npy", None)
    arrays = [members[f"pool{number}.npy"] for number in range(len(members))]
    budget.take_json(text := document.tobytes())
    return Archive(text.decode(), arrays, None if skops is None else skops.tobytes()), budget


def _flat_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    """Unlike `np.load`, this allocates by the bytes that are there, not by what a header claims."""
    content = read_member(archive, member)
    shape, dtype, offset = array_header(member.filename, content)
    if dtype.kind not in PLAIN_KINDS or len(shape) != 1:
        raise ValueError(f"{member.filename} is not a flat array of plain values.")
    return np.frombuffer(content, dtype, offset=offset)


def read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Unlike `ZipFile.read`, this never inflates more than the declared size."""
    with archive.open(member) as stream:
        return stream.read(member.file_size)


def array_header(name: str, content: bytes) -> tuple[tuple[int, ...], np.dtype[Any], int]:
    """The shape, type and offset of the array in an `.npy`, if all its bytes are there."""
    header = io.BytesIO(content)
    if np.lib.format.read_magic(header) != (1, 0):
        raise ValueError(f"{name} is not in version 1.0 of NumPy's format.")
    shape, _, dtype = np.lib.format.read_array_header_1_0(header)
    if dtype.hasobject:
        raise ValueError(f"{name} is not an array of plain values.")
    if math.prod(shape) * dtype.itemsize != len(content) - header.tell():
        raise ValueError(f"{name} does not have the size that it states.")
    return shape, dtype, header.tell()
