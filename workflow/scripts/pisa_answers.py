"""Take the answers from the user's PISA file, or else from OECD's."""

from aqcfa.study.pisa.download import download_archive
from aqcfa.study.pisa.source import extract


def main(inputs, outputs, folder, url, **settings):
    extract(inputs[0] if inputs else download_archive(url, folder), *outputs)
