"""Cancel SLURM jobs, remembering those for which `scancel` has yet to succeed."""

import shlex
from collections import defaultdict

from aqcfa.study.running import slurm


class CancellationQueue:
    def __init__(self) -> None:
        self._ids_per_cluster: dict[str | None, set[str]] = defaultdict(set)

    def add(self, slurm_id: str, cluster: str | None) -> None:
        self._ids_per_cluster[cluster].add(slurm_id)

    def cancel_all(self) -> list[str]:
        """Call `scancel` once for each cluster, and return a message for each call that failed."""
        messages = []
        for cluster, ids in list(self._ids_per_cluster.items()):
            command = ["scancel", *slurm.get_cluster_option(cluster), *sorted(ids)]
            try:
                slurm.run_command(command)
            except slurm.NoAnswerError as error:
                messages.append(f"scancel failed ({error}). Run `{shlex.join(command)}`.")
            else:
                del self._ids_per_cluster[cluster]
        return messages
