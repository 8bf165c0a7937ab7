"""TorchTitan."""

import math
import re

from sixnd.measurements.declared import Declared
from sixnd.measurements.formats.declarations import TORCHTITAN
from sixnd.measurements.text import NUMBER, WHOLE, Rules, clock_in, positive, whole
from sixnd.measurements.trace import Trace

RANKS_START_WITHIN_S = 600  # unsourced: a later mesh line is another launch's

_GROUPED = r"\d{1,3}(?:,\d{3}){0,5}(?:\.\d{1,9})?|\d{1,15}(?:\.\d{1,9})?"
_OLD_MESH = re.compile(r"-D device mesh with [\[(]([^\])]{0,200})[\])], [\[(]([\d, ]{0,100})[\])]")
_MESH = re.compile(r"device mesh with parallelism: ((?:\w{1,30}=\d{1,7}(?:, )?){4,20})\s*$")
_DEVICE = re.compile(r"capacity: (.{1,80}?) (?:\(\d{1,3}\) )?with [\d.]{1,9}GiB memory")
_MODEL = re.compile(rf"Model .{{1,80}}? size: ({_GROUPED}) total parameters")
_STARTS_AT = re.compile(rf"Training starts at step ({WHOLE})")
_CHECKPOINT = re.compile(
    rf"Finished (saving|staging|loading) the checkpoint.{{0,60}}?in ({NUMBER}) seconds"
)
_RETRIES = re.compile(rf"({WHOLE}) \w{{1,9}} memory allocation retries")
_RECOMPUTE = re.compile(
    r"Applied (?:(?P<full>full|FullAC|FullActivationRematConfig)|selective|SelectiveAC"
    r"|(?:Default)?ActivationRematConfig) (?:activation checkpointing|to \d)"
)
_PRECISIONS = {"NVFP4": "nvfp4", "MXFP8": "mxfp8", "FLOAT8": "fp8", "FP8": "fp8"}  # fastest first
_BATCH = {
    "micro_batch": re.compile(rf"local batch size ({WHOLE}),"),
    "global_batch": re.compile(rf"global batch size ({WHOLE}),"),
    "tokens_per_step": re.compile(rf" ({WHOLE}) tokens per train step"),
    "tokens_per_rank": re.compile(rf" ({WHOLE}) tokens per DP rank"),
    "seq_len": re.compile(rf"(?:sequence length|maximum context length) ({WHOLE}),"),
    "total_steps": re.compile(rf"total steps ({WHOLE}) "),
}


class TorchTitan(Declared):
    has_facts = Trace.has_facts

    def __init__(self) -> None:
        super().__init__(TORCHTITAN)

    def rules(self) -> Rules:
        return {
            **super().rules(),
            "mfu: N/A": self._quantized,
            "device mesh with ": self._mesh,
            " capacity: ": self._device,
            " total parameters": self._model,
            " total steps ": self._batch,
            "Training starts at step ": self._first_step,
            " the checkpoint": self._checkpoint,
            " allocation retries": self._retries,
            "INFO - Applied ": self._applied,
            "INFO - Compiling ": lambda _: self.learn(compile=True),
            "8 training active": self._low_precision,
            "INFO - Converted ": self._low_precision,
            "INFO - Swapped to ": self._low_precision,
            "LoRA training active": self._adapters,
        }

    def _quantized(self, line: str) -> None:
        """Before 0.4, which names its loggers, the MFU was left out only under FP8 or MXFP8."""
        if " - torchtitan." in line:
            self.learn(is_quantized=True)
        else:
            self.launch.facts.setdefault("precision", "fp8")

    def _mesh(self, line: str) -> None:
        if match := _OLD_MESH.search(line):
            names, numbers = re.findall(r"\w+", match[1]), re.findall(r"\d{1,7}", match[2])
            if len(names) != len(numbers):
                return
            sizes = dict(zip(names, map(int, numbers), strict=True))
        elif match := _MESH.search(line):
            sizes = {name: int(size) for name, size in re.findall(r"(\w+)=(\d+)", match[1])}
            if "tp" not in sizes:
                return
        else:
            return
        if not all(sizes.values()):
            return
        ep, etp = sizes.pop("ep", sizes.get("dp_shard_in_ep")), sizes.pop("etp", None)
        tp, pp, cp = (sizes.get(name, 1) for name in ("tp", "pp", "cp"))
        dp = math.prod(size for name, size in sizes.items() if name.startswith("dp"))
        shard_size = dp * cp // sizes.get("dp_replicate", 1)
        clock_s, launch = clock_in(line), self.launch
        is_late = (clock_s or 0) - (launch.started_s or 0) > RANKS_START_WITHIN_S
        self.starting(clock_s, anew=is_late and launch.resumed_from is not None)
        self.learn(framework="torchtitan", gpus=dp * tp * pp * cp, tp=tp, pp=pp, cp=cp)
        self.learn(ep=ep, etp=etp, zero=3 if shard_size > 1 else 0)
        self.learn(shard_size=shard_size if 1 < shard_size < dp * cp else None)

    def _device(self, line: str) -> None:
        if match := _DEVICE.search(line):
            self.learn(gpu_name=match[1])

    def _model(self, line: str) -> None:
        if match := _MODEL.search(line):
            self.learn(params=whole(match[1].replace(",", "")))

    def _batch(self, line: str) -> None:
        found = {name: pattern.search(line) for name, pattern in _BATCH.items()}
        sizes = {name: whole(match[1]) for name, match in found.items() if match}
        if not (seq_len := sizes.get("seq_len")):
            return
        for tokens, sequences in (
            (sizes.get("tokens_per_step"), "global_batch"),
            (sizes.pop("tokens_per_rank", None), "micro_batch"),
        ):
            if tokens and tokens % seq_len == 0:
                sizes[sequences] = tokens // seq_len
        self.starting(clock_in(line))
        if self.launch.facts.get("pp", 1) > 1:  # the pipeline splits the local batch further
            sizes.pop("micro_batch", None)
        self.learn(**sizes)

    def _first_step(self, line: str) -> None:
        if match := _STARTS_AT.search(line):
            self.starting(clock_in(line)).resumed_from = max(0, int(match[1]) - 1)

    def _checkpoint(self, line: str) -> None:
        if match := _CHECKPOINT.search(line):
            name = "checkpoint_load_s" if match[1] == "loading" else "checkpoint_stall_s"
            self.stall(name, positive(match[2]))

    def _retries(self, line: str) -> None:
        if match := _RETRIES.search(line):
            self.peak("allocation_retries", int(match[1]))

    def _applied(self, line: str) -> None:
        if match := _RECOMPUTE.search(line):
            self.learn(recompute="full" if match["full"] else "selective")

    def _low_precision(self, line: str) -> None:
        """Of layers in several precisions, the fastest gives the peak."""
        if named := [name for word, name in _PRECISIONS.items() if word in line.upper()]:
            named.append(self.starting(clock_in(line)).facts.get("precision", named[0]))
            self.learn(precision=min(named, key=list(_PRECISIONS.values()).index))

    def _adapters(self, line: str) -> None:
        self.starting(clock_in(line))
        self.learn(method="lora")
