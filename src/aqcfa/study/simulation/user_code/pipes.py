"""The pipes on which a child process of the study receives requests and sends replies."""

import os
from io import BufferedReader, BufferedWriter


def detach_standard_streams() -> tuple[BufferedReader, BufferedWriter]:
    """Return private copies of standard input and output, and redirect the originals.

    Other code, or a program that it runs, then neither reads a request nor prints into a reply:
    its input is empty, and its output goes to standard error.
    """
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return requests, replies
