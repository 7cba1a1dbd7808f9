"""What holds for every reader when the data is damaged, sorted, or large."""

import os
import random
from collections import Counter

import numpy as np
import pytest

import feedmill as fm
from formats import records, save
from helpers import column, python, write

ROWS = [{"id": n, "text": f"Text {n} " * (1 + n % 7)} for n in range(24)]
NAMES = ["parquet", "arrow", "array_record", "tfrecord", "tar"]


@pytest.mark.parametrize(
    ("name", "marker", "lost", "cause"),
    [
        ("tfrecord", b"Text 9", [9], "record's checksum is wrong"),
        ("array_record", b"Text 9", range(8, 16), "chunk's checksum is wrong"),
        ("parquet", b"Text 8", range(8, 16), "row group 2 is damaged"),
        ("tar", b"000009.text", [9, 10], "tar header at byte .* is damaged"),
    ],
)
def test_reading_goes_on_after_a_wrong_checksum(tmp_path, name, marker, lost, cause):
    path = save(tmp_path / f"a.{name}", ROWS, options="uncompressed")
    path.write_bytes(path.read_bytes().replace(marker, b"?" + marker[1:], 1))
    with pytest.raises(fm.DataError, match=rf"a\.{name}, record {lost[0] + 1}, .*{cause}"):
        list(fm.read(path))
    loader = fm.read(path).shuffle(buffer=4).load(errors="skip")
    assert sorted(column(loader)) == [n for n in range(24) if n not in lost]
    assert loader.stats()["skipped"] == 1


def test_a_tar_cut_between_two_members_is_reported(tmp_path):
    path = save(tmp_path / "a.tar", ROWS)
    path.write_bytes(path.read_bytes()[: 3 * 4096])
    with pytest.raises(fm.DataError, match=r"record 3.*truncated"):
        list(fm.read(path))


@pytest.mark.parametrize("name", [*NAMES, "folder"])
@pytest.mark.filterwarnings("ignore:the data is sorted by")  # Arrow mixes only 16 places at a time.
def test_data_sorted_by_class_comes_out_mixed_and_in_equal_shares(tmp_path, name):
    rows = [{"id": n, "cls": n // 50} for n in range(2000)]
    if name == "folder":
        for row in rows:
            write(tmp_path / f"{row['cls']:02}" / f"{row['id']}.jpg", "x")
        pipe = fm.read(tmp_path).rename(cls="label")
    else:
        pipe = fm.read(save(tmp_path / f"a.{name}", rows, block=10))
    batches = list(pipe.shuffle(buffer=200).keep("cls").batch(40))
    assert Counter(column(batches, "cls")) == dict.fromkeys(range(40), 50)
    # In file order a batch has 1 or 2 of the 40 classes, and in a uniform shuffle about 25.
    assert np.mean([len(set(batch["cls"])) for batch in batches]) > (23 if name == "folder" else 12)
    shares = [len(records(pipe.shuffle(), rank=rank, world_size=3)) for rank in range(3)]
    assert sum(shares) == 2000 and max(shares) < 1.1 * min(shares)


def test_lanes_share_files_that_were_too_many_to_index(tmp_path):
    first = save(tmp_path / "000.parquet", ROWS)
    for n in range(1, 300):
        os.link(first, tmp_path / f"{n:03}.parquet")
    pipe = fm.read(tmp_path).keep("id")
    shares = [column(pipe.load(rank=rank, world_size=7)) for rank in range(7)]
    assert Counter(n for share in shares for n in share) == dict.fromkeys(range(24), 300)
    assert max(map(len, shares)) - min(map(len, shares)) <= 24


@pytest.mark.parametrize("name", [*NAMES, "folder"])
def test_a_bucket_gives_the_records_of_the_disk_and_a_rank_downloads_its_share(s3, name):
    draws = random.Random(0)
    rows = [{"id": n, "text": draws.randbytes(20_000).hex()} for n in range(40)]
    if name == "folder":
        for row in rows:
            write(s3.folder / f"{row['id']}.jpg", row["text"])
    elif name == "tfrecord":
        path = save(s3.folder / "a.tfrecord", rows[:4])
        path.write_bytes(path.read_bytes() * 100)
    else:
        save(s3.folder / f"a.{name}", [{**rows[n % 40], "id": n} for n in range(400)])
    share = sum(file.stat().st_size for file in s3.folder.iterdir()) / 4
    # Shuffled, each lane has a slice of every compressed part of a source this small.
    shuffled = 4.5 if name in ("parquet", "arrow", "array_record") else 1.75
    for pipe, most in [(fm.read, 1.25), (lambda path: fm.read(path).shuffle(), shuffled)]:
        loader = pipe(s3.bucket).load(rank=1, world_size=4)
        s3.settle(0.5)  # The download of the first records, a sample, may still be ending.
        s3.sent.clear()
        assert list(loader) == list(pipe(s3.folder).load(rank=1, world_size=4))
        print(name, len(s3.sent), sum(s3.sent) / share)
        assert sum(s3.sent) < most * share


PEAK = """
import re, sys, feedmill as fm
for _ in fm.read(sys.argv[1]).shuffle(buffer=40).batch(8).load(threads=2): pass
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="it asks Linux for the peak")
@pytest.mark.parametrize("name", NAMES)
def test_memory_is_flat_over_ten_times_the_data(tmp_path, name):
    draws = random.Random(0)
    rows = [{"id": n, "text": draws.randbytes(10_000).hex()} for n in range(100)]
    first = save(tmp_path / f"a.{name}", rows, options="uncompressed" * (name == "array_record"))
    peaks = []
    for files in [20, 200]:
        (tmp_path / str(files)).mkdir()
        for n in range(files):
            os.link(first, tmp_path / str(files) / f"{n}.{name}")
        peaks.append(int(python(PEAK, tmp_path / str(files)).stdout) >> 10)
    print(name, peaks)
    # The data grows by 360 MB.
    assert peaks[1] - peaks[0] < 40
