"""TorchTitan."""

import math
import re

from sixnd.measurements.launch import Window
from sixnd.measurements.text import NUMBER, WHOLE, Rules, clock_in, last_match, positive, whole
from sixnd.measurements.trace import Trace

RANKS_START_WITHIN_S = 600  # unsourced: a later mesh line is another launch's

_GROUPED = r"\d{1,3}(?:,\d{3}){0,5}(?:\.\d{1,9})?|\d{1,15}(?:\.\d{1,9})?"
_STEP = re.compile(rf"step: {{1,9}}({WHOLE}) {{1,9}}loss: ")
_FIELD = re.compile(rf" (memory|[tw]ps|tflops|mfu): {{1,9}}({_GROUPED})(?=GiB|%| +[a-z])")
_OLD_MESH = re.compile(r"-D device mesh with [\[(]([^\])]{0,200})[\])], [\[(]([\d, ]{0,100})[\])]")
_MESH = re.compile(r"device mesh with parallelism: ((?:\w{1,30}=\d{1,7}(?:, )?){4,20})\s*$")
_DEVICE = re.compile(r"capacity: (.{1,80}?) (?:\(\d{1,3}\) )?with [\d.]{1,9}GiB memory")
_MODEL = re.compile(rf"Model .{{1,80}}? size: ({_GROUPED}) total parameters")
_STARTS_AT = re.compile(rf"Training starts at step ({WHOLE})")
_CHECKPOINT = re.compile(
    rf"Finished (saving|loading) the checkpoint.{{0,60}}?in ({NUMBER}) seconds"
)
_RETRIES = re.compile(rf"({WHOLE}) \w{{1,9}} memory allocation retries")
_RECOMPUTE = re.compile(r"Applied (selective|full) activation checkpointing")
_BATCH = {
    "micro_batch": re.compile(rf"local batch size ({WHOLE}),"),
    "global_batch": re.compile(rf"global batch size ({WHOLE}),"),
    "tokens_per_step": re.compile(rf" ({WHOLE}) tokens per train step"),
    "tokens_per_rank": re.compile(rf" ({WHOLE}) tokens per DP rank"),
    "seq_len": re.compile(rf"(?:sequence length|maximum context length) ({WHOLE}),"),
    "total_steps": re.compile(rf"total steps ({WHOLE}) "),
}


class TorchTitan(Trace):
    program = "TorchTitan"
    family = "torchtitan"

    def rules(self) -> Rules:
        return {
            **super().rules(),
            "  mfu: ": self._step,
            "device mesh with ": self._mesh,
            " capacity: ": self._device,
            " total parameters": self._model,
            " total steps ": self._batch,
            "Training starts at step ": self._start,
            " the checkpoint": self._checkpoint,
            " allocation retries": self._retries,
            "INFO - Applied ": self._applied,
            "INFO - Compiling ": lambda _: self.learn(compile=True),
            "8 training active": self._low_precision,
            "INFO - Training completed": self._completed,
        }

    def _step(self, line: str) -> None:
        head = last_match(_STEP, line)
        if not head or line.endswith("validate ", 0, head.start()):
            return
        fields = {
            name: positive(text.replace(",", "")) for name, text in _FIELD.findall(line, head.end())
        }
        per_gpu, percent = fields.get("tps") or fields.get("wps"), fields.get("mfu")
        if per_gpu:
            rates = {
                "tokens_per_s_per_gpu": per_gpu,
                "tflops_per_gpu": fields.get("tflops"),
                "mfu": percent and percent / 100,
            }
            self.record(Window(int(head[1]), rates, clock_in(line, head.start())))
            self.peak("peak_reserved_gib", fields.get("memory"))
            if not percent and "mfu: N/A" in line:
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

    def _start(self, line: str) -> None:
        if match := _STARTS_AT.search(line):
            self.starting(clock_in(line)).resumed_from = max(0, int(match[1]) - 1)

    def _checkpoint(self, line: str) -> None:
        if match := _CHECKPOINT.search(line):
            name = "checkpoint_stall_s" if match[1] == "saving" else "checkpoint_load_s"
            self.stall(name, positive(match[2]))

    def _retries(self, line: str) -> None:
        if match := _RETRIES.search(line):
            self.peak("allocation_retries", int(match[1]))

    def _applied(self, line: str) -> None:
        if match := _RECOMPUTE.search(line):
            self.learn(recompute=match[1])

    def _low_precision(self, line: str) -> None:
        self.learn(precision="mxfp8" if "MXFP8" in line else "fp8")

    def _completed(self, _: str) -> None:
        self.launch.exited = True
