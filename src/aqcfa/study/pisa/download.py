"""Download OECD's zip once for each `pisa_url`."""

import zipfile
import zlib
from http import HTTPStatus
from pathlib import Path
from tempfile import TemporaryDirectory

import pooch
from pooch.downloaders import choose_downloader

from aqcfa.errors import DataError
from aqcfa.study.pisa.source import HOW_TO_SUPPLY
from aqcfa.study.pisa.stored import last_pisa_record
from aqcfa.study.storage.files import set_aside, write_text, writing

MAX_RETRIES = 4  # pooch waits 1, 2, 3 and 4 seconds
_ARCHIVE_NAME = "SPSS_STU_QQQ.zip"
_ZIP_SIGNATURE = b"PK"
_TRANSIENT_CLIENT_ERRORS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class _PermanentDownloadError(Exception):
    """Pooch retries after a ValueError or any error of `requests`, and not after this one."""


def download_archive(url: str, output: Path) -> Path:
    """Return the zip from `url`, kept under the study's `output`. Another zip there is renamed."""
    archive = output / "pisa" / _ARCHIVE_NAME
    url_file = output / "pisa/download_url.txt"
    if _is_intact(archive) and _get_downloaded_url(url_file, output) == url:
        write_text(url_file, url)
        return archive
    with writing(archive), TemporaryDirectory(dir=archive.parent) as directory:
        downloaded = _fetch_with_retries(url, directory)
        # In this order, an interruption never leaves one URL beside the zip of another.
        if archive.exists():
            set_aside(archive)
        write_text(url_file, url)
        return downloaded.rename(archive)


def _get_downloaded_url(url_file: Path, output: Path) -> str | None:
    """Earlier versions recorded the URL only with the tables."""
    if url_file.exists():
        return url_file.read_text("utf-8", errors="replace")
    url: str | None = last_pisa_record(output).get("settings", {}).get("source")
    return url


def _fetch_with_retries(url: str, directory: str) -> Path:
    registry = pooch.Pooch(
        directory, "", {_ARCHIVE_NAME: None}, {_ARCHIVE_NAME: url}, retry_if_failed=MAX_RETRIES
    )
    try:
        return Path(registry.fetch(_ARCHIVE_NAME, downloader=_download_once))
    except (OSError, ValueError, _PermanentDownloadError) as error:
        raise DataError(f"Could not download {url} ({error}). {HOW_TO_SUPPLY}") from None


def _download_once(url: str, target: str, registry: pooch.Pooch) -> None:
    try:
        choose_downloader(url, progressbar=True)(url, target, registry)
    except OSError as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in range(400, 500) and status not in _TRANSIENT_CLIENT_ERRORS:
            raise _PermanentDownloadError(error) from None
        raise
    with Path(target).open("rb") as file:
        if not _ZIP_SIGNATURE.startswith(file.read(len(_ZIP_SIGNATURE))):
            raise _PermanentDownloadError("the response is not a zip file")
    # Without a Content-Length, a transfer that was cut looks complete.
    if not _is_intact(Path(target)):
        raise ValueError("the zip file is truncated or corrupt")


def _is_intact(archive: Path) -> bool:
    try:
        with zipfile.ZipFile(archive) as opened:
            return opened.testzip() is None
    except NotImplementedError:  # such as Deflate64, for which `extract` names the remedy
        return True
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError):
        return False
