"""The private parts of `distributed` that the P2P shuffle builds on, as it was written for them.

If one changes, read its new source, adapt etl/engine/shuffle/p2p.py, and move the version cap.
"""

import inspect

from distributed.shuffle._core import ShuffleRun, ShuffleSpec
from distributed.shuffle._worker_plugin import ShuffleWorkerPlugin


def parameters(function):
    return " ".join(list(inspect.signature(function).parameters)[1:])


def test_what_is_overridden_and_called_is_unchanged():
    overridden = {
        name: parameters(method)
        for name, method in vars(ShuffleRun).items()
        if getattr(method, "__isabstractmethod__", False)
    }
    assert overridden == {
        "_get_assigned_worker": "i",
        "_get_output_partition": "partition_id key kwargs",
        "_receive": "data",
        "_shard_partition": "data partition_id",
        "deserialize": "buffer",
        "read": "path",
    }
    assert parameters(ShuffleRun.__init__) == (
        "id run_id span_id local_address directory executor rpc digest_metric scheduler "
        "memory_limiter_disk memory_limiter_comms disk loop"
    )
    assert parameters(ShuffleSpec.create_run_on_worker) == "run_id span_id worker_for plugin"
    assert parameters(ShuffleWorkerPlugin.get_output_partition).startswith(
        "shuffle_id run_id partition_id"
    )
