"""Blocks of replication files: whole, of the right settings, or refused by name."""

import shutil

import pyarrow as pa
import pytest
from examples import snapshot, study

from aqcfa.errors import StorageError
from aqcfa.fingerprint import folder_digest
from aqcfa.study.running.upkeep import verify
from aqcfa.study.simulation.fitting import fit_block
from aqcfa.study.simulation.generation import generate_block
from aqcfa.study.storage.blocks import read_checked, trusted_software
from aqcfa.study.storage.files import replacing

BLOCK = "00003-00005"
NAME = "f2_r0.4_c3_positive_n200"


@pytest.fixture
def series(tmp_path):
    series = study(output=str(tmp_path)).data(NAME)
    generate_block(series, series.manifest(BLOCK))
    return series


def read(series):
    return {r: read_checked(series, r, trusted_software(series))[0] for r in range(3, 6)}


def test_a_block_reads_back(series):
    assert list(read(series)) == [3, 4, 5]
    assert read(series)[4].shape == (200, 18)
    assert list(verify(series.output)) == []


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[80] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    "damage", [lambda p: p.unlink(), lambda p: p.write_bytes(p.read_bytes()[:900]), flip_a_byte]
)
def test_a_damaged_file_is_named_and_its_block_marked(series, damage):
    generate_block(series, series.manifest("00006-00006"))
    damage(series.folder / "rep-00004.parquet")
    with pytest.raises(StorageError, match=r"rep-00004.parquet is missing or damaged"):
        read(series)
    assert len(list(verify(series.output))) == 1
    assert list(series.manifest(BLOCK).parent.iterdir()) == [series.manifest("00006-00006")]
    sound = snapshot(series.folder, "*[356].parquet")
    generate_block(series, series.manifest(BLOCK))
    assert list(read(series)) == [3, 4, 5]
    assert snapshot(series.folder, "*[356].parquet") == sound


def test_a_file_from_elsewhere_is_refused(series, tmp_path):
    other = study(output=str(tmp_path / "other"), seed=1).data(NAME)
    generate_block(other, other.manifest("00005-00005"))
    for source in (other.folder / "rep-00005.parquet", series.folder / "rep-00003.parquet"):
        shutil.copy(source, series.folder / "rep-00005.parquet")
        with pytest.raises(StorageError, match=r"rep-00005.parquet was made by other settings"):
            read(series)
    assert "It is now" in "".join(verify(series.output))
    generate_block(series, series.manifest(BLOCK))
    assert (series.folder / "rep-00005.aside1.parquet").read_bytes() == source.read_bytes()


def test_a_file_by_other_software_is_refused_until_it_is_reproduced(series, monkeypatch):
    monkeypatch.setattr("aqcfa.study.storage.blocks.this_software", lambda: "a later version")
    with pytest.raises(StorageError, match="has not been reproduced"):
        read(series)


def test_every_file_of_the_source_is_in_its_digest(tmp_path):
    digest = folder_digest.__wrapped__
    with pytest.raises(FileNotFoundError):
        digest(tmp_path)
    seen = []
    for name in ("a.py", "new/part/b.py", "page.html", "__pycache__/a.pyc", ".a.py.swp"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("text")
        seen.append(digest(tmp_path))
    assert len(set(seen[:3])) == len(set(seen)) == 3


def test_replacing_a_file_withdraws_the_manifest_that_listed_it(series, tmp_path):
    other = study(output=str(tmp_path), seed=1).data(NAME)
    with pytest.raises(StorageError, match="Only replace=true"):
        generate_block(other, other.manifest("00005-00008"))
    assert series.manifest(BLOCK).exists()
    generate_block(other, other.manifest("00005-00008"), replace=True)
    assert not series.manifest(BLOCK).exists()


def test_a_job_refuses_settings_that_changed_after_it_was_planned(series, tmp_path):
    other = study(output=str(tmp_path), seed=1).data(NAME)
    with pytest.raises(StorageError, match="config or code has changed"):
        generate_block(other, series.manifest(BLOCK))


def test_a_failed_write_keeps_the_old_file(tmp_path):
    def write_half():
        with replacing(tmp_path / "table") as partial:
            partial.write_text("half")
            raise OSError("disk full")

    (tmp_path / "table").write_text("whole")
    with pytest.raises(StorageError, match="disk full"):
        write_half()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]


def test_a_constant_item_is_a_row_and_no_failed_job(tmp_path):
    series = study(output=str(tmp_path), sample_sizes=[8]).fits(NAME[:-3] + "8", "logit_q5")
    generate_block(series.data, series.data.manifest(BLOCK))
    fit_block(series, series.manifest(BLOCK))
    rows = pa.concat_tables(read(series).values()).to_pandas()
    assert set(rows.status) == {"unusable_data"}
    assert rows.message.str.match(r"Every answer to y\d+ is 1").all()
    assert rows[["loglik", "rmse", "est"]].isna().all(axis=None)
