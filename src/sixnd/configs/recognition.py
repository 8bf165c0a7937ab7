"""Among the files, the one training job: its tool, its keys and its command."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypeAlias

from sixnd.configs.documents import File, Files, keys_of, repeated_keys
from sixnd.configs.header import start_command
from sixnd.configs.keys import Keys, Setting, spelling_of
from sixnd.configs.launch import Launch, launch_of
from sixnd.configs.recipe import Recipe, Tool
from sixnd.configs.tools import accelerate, deepspeed, trl
from sixnd.configs.tools.axolotl import AXOLOTL
from sixnd.configs.tools.llama_factory import LLAMA_FACTORY
from sixnd.configs.tools.megatron import MEGATRON
from sixnd.configs.tools.swift import SWIFT
from sixnd.configs.tools.torchtitan import TORCHTITAN
from sixnd.configs.tools.torchtitan_recipe import TORCHTITAN_RECIPE
from sixnd.configs.tools.torchtune import TORCHTUNE
from sixnd.configs.unknown import OUTPUT, why_unknown
from sixnd.errors import InputError, quoted
from sixnd.units import listed

# The first that matches is taken.
TOOLS = (TORCHTUNE, AXOLOTL, LLAMA_FACTORY, SWIFT, MEGATRON, TORCHTITAN_RECIPE, TORCHTITAN, trl.TRL)
_TITLES = listed(list(dict.fromkeys(tool.title for tool in TOOLS)))
_CONFIG_ENDINGS = (".yaml", ".yml", ".json", ".toml")
_OTHER_COMMANDS = ("llamafactory-cli", "lmf", "swift", "axolotl", "trl")  # export, infer and so on
_Job: TypeAlias = tuple[Tool, Launch, Keys]


@dataclass
class _Given:
    """The files, sorted by what they are."""

    configs: list[Keys] = field(default_factory=list)
    companions: dict[str, Keys] = field(default_factory=dict)
    launches: list[Launch] = field(default_factory=list)
    allocation: Keys = field(default_factory=Keys)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, files: Files) -> Self:
        given = cls()
        for file in files.given:
            is_followed = file.name in files.used  # an earlier script sources or starts it
            files.used[file.name] = file
            if file.kind != "shell":
                given._add_keys(file)
            elif not is_followed:
                given._add_script(file, files)
        for command in filter(None, map(start_command, [] if given.launches else files.given)):
            given._add_script(command, files)
        if len(given.configs) > 1:
            names = listed([keys.layers[0].file for keys in given.configs])
            raise InputError(f"{names} are each a job's config. Check one at a time.", "files")
        return given

    def _add_script(self, file: File, files: Files) -> None:
        from sixnd.configs.shell.script import follow  # most configs need no shell parser

        script = follow(file, files)
        self.launches += filter(None, map(launch_of, script.commands))
        self.allocation = self.allocation.over(script.batch_options)
        for place in script.unparsed[:1]:
            self.notes.append(f"Part of {place} is not understood as Bash, and may be misread.")
        for cut in [each for each in script.commands if "".join(each.words).startswith("--")][:1]:
            self.notes.append(
                f"The flags from line {cut.line} of {cut.file} on reach no command, and are not "
                "read. Look above it for a missing \\, a space after one, or a comment."
            )

    def _add_keys(self, file: File) -> None:
        keys = keys_of(file)
        role = None if _by_signs(keys) else _role(file, keys)
        if not role:
            self.configs.append(keys)
        elif self.companions.setdefault(role, keys) is not keys:
            raise InputError(f"{file.name} is a second {role} config. Give one.", "files")


def recognise(files: Files, flags: Mapping[str, Any]) -> tuple[Tool, Recipe]:
    given = _Given.of(files)
    configs, companions, launches, notes = (
        given.configs,
        given.companions,
        given.launches,
        given.notes,
    )
    recipe = Recipe(Keys(), Launch(allocation=given.allocation), files, flags, companions, notes)
    jobs = _jobs(launches, recipe, configs)
    if jobs:
        tool, recipe.launch, keys = jobs[0]
        if len(jobs) > 1:
            notes.append(
                f"{len(jobs):,} training commands were found. This is the first, in line "
                f"{recipe.launch.line} of {recipe.launch.file}."
            )
        notes += map(partial(_stray_note, recipe.launch), recipe.launch.strays)
    elif configs or "deepspeed" in companions:
        keys = configs[0] if configs else companions.pop("deepspeed")
        if configs and not _by_signs(keys):
            raise _unknown_format(keys.layers[0].file)
        tool = _by_signs(keys) or deepspeed.DEEPSPEED
        started = (each for each in launches if each.launcher)
        recipe.launch = next(started, recipe.launch)
    else:
        raise _no_job(files, companions, notes)
    tool = trl.variant(keys, recipe.launch) if tool is trl.TRL else tool
    recipe.keys = replace(keys, defaults=tool.defaults, follows_references=tool.follows_references)
    if tool.uses_omegaconf:
        _refuse_repeated_keys(tool, files, keys)
    return tool, recipe


def _stray_note(launch: Launch, word: str) -> str:
    """What a command prints may be any flags. A variable that nothing sets is taken as empty."""
    reason = f"{launch.file}: a word of the training command {why_unknown(word)}"
    if OUTPUT in reason:
        raise InputError(f"{reason}. sixnd runs nothing, so write those flags out.", "files")
    return f"{reason}. It is taken to add no flags."


def _by_signs(keys: Keys) -> Tool | None:
    return next((tool for tool in TOOLS if tool.signs(keys)), None)


def _role(file: File, keys: Keys) -> str:
    if accelerate.is_config(keys):
        return "accelerate"
    if deepspeed.is_config(keys):
        return "deepspeed"
    if keys.has("model_type") and file.kind == "JSON":
        return "model"
    if keys.has("format_version", "inputs") or (
        keys.has("model", "params") and file.kind != "YAML"
    ):
        raise InputError(f"{file.name} is a plan file. Give it to `sixnd plan`.", "files")
    if keys.has("model", "dataset") or file.kind == "Python":  # its command may name the tool
        return ""
    raise _unknown_format(file.name)


def _unknown_format(name: str) -> InputError:
    return InputError(f"{name} names no model in a format of {_TITLES}.", "files")


def _jobs(launches: list[Launch], recipe: Recipe, given: list[Keys]) -> list[_Job]:
    """Beside a tool's own command, a script whose config cannot be read is not the job."""
    by_a_tool = [each for each in launches if any(tool.starts(each) for tool in TOOLS)]
    jobs: list[_Job] = []
    for launch in launches:
        with suppress(InputError) if by_a_tool and launch not in by_a_tool else nullcontext():
            jobs += filter(None, [_job_of(launch, recipe, given)])
    return [job for job in jobs if _surely_trains(*job)] or jobs


def _job_of(launch: Launch, recipe: Recipe, given: list[Keys]) -> _Job | None:
    tool = next((tool for tool in TOOLS if tool.starts(launch)), None)
    if tool is None and (
        launch.program.partition(".")[0] in _OTHER_COMMANDS or launch.launcher == "tune"
    ):
        return None
    keys = launch.flags
    named = next(_config_names(launch), None)
    if named is not None:
        file = recipe.files.find(named.held, launch.file) if isinstance(named.held, str) else None
        if file is None and not given and (tool or launch.launcher) and not _by_signs(keys):
            name = quoted(spelling_of(named.held, 200), 200)
            raise named.fault(f"names {name}, which was not found. Give that file too.")
        keys = keys.over(
            *([keys_of(file, None if file.kind != "shell" else "YAML")] if file else given)
        )
    elif tool or launch.launcher:
        keys = keys.over(*given)
    tool = tool or _by_signs(keys)
    return (tool, launch, keys) if tool else None


def _config_names(launch: Launch) -> Iterator[Setting]:
    if launch.flags.has("module"):  # a TorchTitan recipe
        yield launch.flags.text("module").then(lambda name: name.replace(".", "/") + ".py")
    if launch.flags.has("config", "job.config_file"):
        yield launch.flags.text("config", "job.config_file")
    takes_one = launch.program in _OTHER_COMMANDS[:2] or launch.program.startswith("axolotl")
    for word in launch.words:
        if word.endswith(_CONFIG_ENDINGS) or (takes_one and word != "train"):
            yield Setting(word, launch.program, launch.file)
    if launch.environment.has("CONFIG_FILE") and launch.program.endswith(".sh"):
        yield launch.environment.text("CONFIG_FILE")


def _surely_trains(tool: Tool, launch: Launch, keys: Keys) -> bool:
    """A script that merges or converts a model has `--model_name_or_path` too."""
    has_batch = keys.has("per_device_train_batch_size", "micro_batch_size", "learning_rate")
    return tool.starts(launch) or has_batch


def _no_job(files: Files, companions: Mapping[str, Keys], notes: list[str]) -> InputError:
    if scripts := [file.name for file in files.given if file.kind == "shell"]:
        reason = f"{listed(scripts)} has no training command of {_TITLES}."
        reason += " If the command is given when the script is started, list its config too."
        return InputError(" ".join([reason, *notes]), "files")
    names = listed([keys.layers[0].file for keys in companions.values()])
    return InputError(f"{names} describes no job. Give the training config or script too.", "files")


def _refuse_repeated_keys(tool: Tool, files: Files, keys: Keys) -> None:
    file = files.used.get(keys.layers[-1].file) if keys.layers else None
    if file and file.kind == "YAML" and (repeat := next(repeated_keys(file), None)):
        raise InputError(f"{file.name}: {repeat}, and {tool.title} refuses that.", "files")
