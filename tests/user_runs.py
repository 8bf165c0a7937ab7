"""Jobs, and tables of runs, for the tests of ranges and calibration."""

import csv

from step_cases import job_of

from sixnd.job.job import Layout

ROW = {
    **{"model": "llama-3.1-8b", "gpu": "h100", "gpus": 64},
    **{"seq_len": 8192, "global_batch": 256, "grad_bytes": 4},
}


def job(model="llama-3.1-8b", gpu="h100", seq_len=8192, **software):
    return job_of(model, seq_len, gpu, **software)


def layout(gpus=64, **changes):
    """By default that of ROW, and of the dump in log_samples."""
    usual = {"global_batch": 4 * gpus, "zero": 1, "shard_size": gpus // changes.get("tp", 1)}
    return Layout(gpus=gpus, **usual | changes)


def table(folder, *changes, name="runs.csv"):
    """A file with ROW once for each set of changes."""
    rows = [ROW | each for each in changes]
    with (folder / name).open("w", newline="") as file:
        writer = csv.DictWriter(file, list({key: None for row in rows for key in row}))
        writer.writeheader()
        writer.writerows(rows)
    return str(folder / name)
