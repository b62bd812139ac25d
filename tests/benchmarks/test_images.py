import gzip
import re

import numpy as np
import pytest
from scipy.io import savemat

from benchmarks import table2
from benchmarks.common import images

PIXELS = np.random.default_rng(0).integers(256, size=(10, 3, 32, 32), dtype=np.uint8)
LABELS = np.arange(10, dtype=np.uint8)


def idx(values):
    return (
        bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes() + values.tobytes()
    )


def write(name, folder):
    """Ten images for each part, in the publisher's format."""
    folder.mkdir()
    if name == "cifar10":
        records = np.c_[LABELS, PIXELS.reshape(10, -1)]
        records.tofile(folder / "test_batch.bin")
        for i, part in enumerate(np.split(records, 5), start=1):
            part.tofile(folder / f"data_batch_{i}.bin")
    elif name == "svhn":
        for part in ["train", "test"]:
            content = {
                "X": PIXELS.transpose(2, 3, 1, 0),
                "y": np.where(LABELS, LABELS, 10)[:, None],
            }
            savemat(folder / f"{part}_32x32.mat", content)
    else:
        for stem in ["train", "t10k"]:
            (folder / f"{stem}-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(PIXELS[:, 0])))
            (folder / f"{stem}-labels-idx1-ubyte").write_bytes(idx(LABELS))


@pytest.mark.parametrize("name", images.READERS)
@pytest.mark.parametrize("part", ["train", "test"])
def test_standard_files_are_read(name, part, tmp_path):
    write(name, tmp_path / name)
    pixels, labels = images.load(name, tmp_path, part)
    np.testing.assert_array_equal(pixels, PIXELS if name in ("cifar10", "svhn") else PIXELS[:, :1])
    np.testing.assert_array_equal(labels, LABELS)


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("mnist", "t10k-labels-idx1-ubyte"),
        ("mnist", "t10k-images-idx3-ubyte.gz"),
        ("cifar10", "test_batch.bin"),
        ("svhn", "test_32x32.mat"),
    ],
)
def test_a_cut_file_is_refused(name, file, tmp_path):
    write(name, tmp_path / name)
    path = tmp_path / name / file
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match="Download it again"):
        images.load(name, tmp_path, "test")


@pytest.mark.parametrize("name", ["cifar10", "svhn"])
def test_table_2_runs_on_colour_images(name, tmp_path):
    write(name, tmp_path / name)
    found = table2.measure(tmp_path, tmp_path / "results", name, 0, 2, "OCs, bottom 100")
    # The test images are the training ones, so the five that it has seen score exactly zero.
    assert found["auc"] == 1


@pytest.mark.parametrize("name", ["cifar10", "svhn"])
def test_one_command_runs_a_colour_data_set(name, tmp_path, monkeypatch, capsys):
    write(name, tmp_path / name)
    given = f"--data {name} --splits 0 --epochs 2 --no-rivals --threads 1 --data-dir . --results ."
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["table2", *given.split()])
    monkeypatch.setattr(table2, "OURS", {"bottom": table2.OURS["OCs, bottom 100"]})
    table2.main()
    assert re.search(r"\nbottom +1.000", capsys.readouterr().out)
