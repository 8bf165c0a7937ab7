"""Short ways to describe a job and a layout in tests of the step model."""

from sixnd.architecture.load import architecture_from_config, load_preset
from sixnd.hardware.find import find_accelerator
from sixnd.hardware.machine import machine_for
from sixnd.job.job import Layout
from sixnd.scenario.resolve import JobSpec, resolve
from sixnd.step.inputs.constants import shipped_constants
from sixnd.step.predict import describe


def job_of(model, seq_len=4096, gpu="h100", machine=None, **software):
    """`model` is a preset's name, or the keys of a config.json."""
    shape = load_preset(model) if isinstance(model, str) else architecture_from_config(model, "")
    installed = machine_for(find_accelerator(gpu), **machine or {})
    return resolve(JobSpec(software | {"seq_len": seq_len}, shape, installed))


def layout_of(gpus, global_batch=None, **degrees):
    """Sharded over all replicas, with sequence parallelism wherever there is TP."""
    tp, pp = degrees.get("tp", 1), degrees.get("pp", 1)
    usual = {"shard_size": gpus // (tp * pp), "sequence_parallel": tp > 1}
    return Layout(gpus=gpus, global_batch=global_batch or 4 * gpus, **usual | degrees)


def described(job, gpus, global_batch=None, **degrees):
    return describe(job, layout_of(gpus, global_batch, **degrees), shipped_constants())
