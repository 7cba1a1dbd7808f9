"""Writes token files from their formats' descriptions, without Feedmill."""

import itertools
import struct

import numpy as np

from helpers import write

EOS = 50256
MEGATRON_TYPES = {"uint8": 1, "int8": 2, "int16": 3, "int32": 4, "int64": 5, "uint16": 8}


def flat(documents, dtype):
    return np.array([id for document in documents for id in document], dtype).tobytes()


def megatron(prefix, documents, dtype="uint16", sentences=None):
    """`sentences` gives each document's sequences by their lengths. An empty document has none."""
    sentences = sentences or [[len(document)] * bool(len(document)) for document in documents]
    lengths = np.array([length for own in sentences for length in own], "<i4")
    offsets = (np.cumsum(lengths, dtype="<i8") - lengths) * np.dtype(dtype).itemsize
    firsts = np.cumsum([0, *map(len, sentences)], dtype="<i8")
    header = struct.pack("<QBQQ", 1, MEGATRON_TYPES[dtype], len(lengths), len(firsts))
    index = b"".join([b"MMIDIDX\0\0", header, *(a.tobytes() for a in (lengths, offsets, firsts))])
    write(prefix.with_name(f"{prefix.name}.idx"), index)
    return write(prefix.with_name(f"{prefix.name}.bin"), flat(documents, dtype))


def datatrove(path, documents, dtype="uint16", masks=None):
    ends = np.cumsum([len(document) for document in documents], dtype="<u8")
    write(path.with_suffix(".ds.index"), ends.tobytes())
    write(path.with_suffix(".ds.metadata"), f"gpt2|{np.dtype(dtype).itemsize}\n{ends[-1]}\n0 T")
    if masks:
        write(path.with_suffix(".ds.loss"), flat(masks, "u1"))
    return write(path, flat(documents, dtype))


def llmc(path, documents):
    ids = flat(documents, "uint16")
    header = np.zeros(256, "<i4")
    header[:3] = 20240520, 1, len(ids) // 2
    return write(path, header.tobytes() + ids)


def numbered(lengths, first=1):
    """Documents of these lengths, in which each token is the number of its place."""
    ends = np.cumsum([first, *lengths]).tolist()
    return [list(range(start, end)) for start, end in itertools.pairwise(ends)]
