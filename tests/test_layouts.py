"""Generated layouts: each split is what `datasets` finds, on a disk, in a bucket and on the hub.

`FEEDMILL_LAYOUTS=1000` tries that many.
"""

import os

import pytest

import feedmill as fm
from layouts import WORDS, ids, lay_out, layout, ours, theirs

SEEDS = range(int(os.environ.get("FEEDMILL_LAYOUTS", "40")))


@pytest.mark.parametrize("seed", SEEDS)
def test_each_split_has_the_rows_that_datasets_finds(tmp_path, seed):
    files, configs = layout(seed)
    folder = lay_out(tmp_path / "set", files)
    for config in [None, *configs]:
        expected = theirs(folder, config)
        assert ours(folder, config, {*WORDS, *expected}) == expected, (config, sorted(files))
        if len(expected) > 1:
            with pytest.raises(fm.RecipeError, match="holds the splits"):
                fm.read(folder, config=config).load()
        elif not expected:
            with pytest.raises(fm.RecipeError, match="has the configs"):
                fm.read(folder, config=config).load()
        elif all_ids := ours(folder, config, [None]):
            assert ids(fm.read(folder, config=config, split="all")) == all_ids[None]


def test_a_bucket_and_the_hub_give_what_a_disk_does(s3, serve_hub):
    commits = {f"{seed:040}": layout(seed)[0] for seed in SEEDS[::4]}
    serve_hub(commits)
    for commit, files in commits.items():
        lay_out(s3.folder / commit, files)
    for commit in commits:
        for config in [None, *layout(int(commit))[1][:1]]:
            expected = ours(s3.folder / commit, config, [None, *WORDS])
            for url in [f"{s3.bucket}/{commit}", f"hf://datasets/lab/wiki@{commit}"]:
                assert ours(url, config, [None, *WORDS]) == expected, url
