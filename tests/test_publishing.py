"""The study deletes and replaces only what it wrote."""

import pytest

from aqcfa.errors import StorageError
from aqcfa.study.running.upkeep import verify
from aqcfa.study.storage.provenance import digest
from aqcfa.study.storage.publishing import publishing, withdraw


def publish(output, files, **settings):
    record = output / f"tables/settings.{digest(settings)}.json"
    with publishing(output, record, settings) as publication:
        for name, content in files.items():
            publication.write(output / name, content)
    return record


def texts(output):
    return {path.name: path.read_text() for path in output.glob("*.*") if path.is_file()}


def test_the_last_publication_is_replaced_even_once_its_record_is_gone(tmp_path):
    publish(tmp_path, {"a.csv": "1", "b.csv": "1"}).unlink()  # as Snakemake does before a job
    publish(tmp_path, {"a.csv": "2", "c.csv": "2"}, seed=2)
    assert texts(tmp_path) == {"a.csv": "2", "c.csv": "2"}


@pytest.mark.parametrize("name", ["a.csv", "new.csv"])
def test_a_file_that_somebody_wrote_or_edited_stops_it_whole(tmp_path, name):
    publish(tmp_path, {"a.csv": "1", "b.csv": "1"})
    (tmp_path / name).write_text("mine")
    before = texts(tmp_path)
    with pytest.raises(StorageError, match=f"{name}, which the study did not write"):
        publish(tmp_path, {"b.csv": "2", "a.csv": "2", "new.csv": "2"})
    assert texts(tmp_path) == before


def test_an_edited_file_that_is_no_longer_written_stays(tmp_path):
    withdraw(tmp_path, publish(tmp_path, {"a.csv": "1", "b.csv": "1"}))
    (tmp_path / "b.csv").write_text("mine")
    publish(tmp_path, {"a.csv": "2"})
    assert texts(tmp_path) == {"a.csv": "2", "b.csv": "mine"}


def test_a_failure_leaves_the_last_publication(tmp_path):
    record = publish(tmp_path, {"a.csv": "1"})

    def fail():
        with publishing(tmp_path, record, {}) as publication:
            publication.write(tmp_path / "a.csv", "2")
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        fail()
    assert texts(tmp_path) == {"a.csv": "1"}


def test_verify_sets_an_edited_file_aside_and_leaves_other_peoples_alone(tmp_path):
    record = publish(tmp_path, {"a.csv": "1"})
    (tmp_path / "a.csv").write_text("mine")
    names = ["tables/settings.mine.json", "manifests/a/b/notes.json", "collected/a/my.parquet"]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("mine")
    assert len(list(verify(tmp_path))) == 1
    assert not record.exists()
    publish(tmp_path, {"a.csv": "2"})
    assert texts(tmp_path) == {"a.csv": "2", "a.aside1.csv": "mine"}
    assert all((tmp_path / name).exists() for name in names)
