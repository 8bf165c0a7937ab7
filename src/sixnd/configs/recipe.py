"""What a tool's reader is given, and what sixnd knows about a tool."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple, TypeAlias

from sixnd.architecture.config import CONFIG_FILE
from sixnd.architecture.presets import preset_at
from sixnd.configs.documents import File, Files, keys_of
from sixnd.configs.keys import Edit, FlagValues, Keys, Setting, spelling_of
from sixnd.configs.launch import Launch
from sixnd.configs.unknown import known_end
from sixnd.errors import InputError
from sixnd.messages import Message
from sixnd.scenario.inputs import INPUTS

Settings: TypeAlias = dict[str, Setting]  # by the names of inputs, and `steps`
NewKeys: TypeAlias = Mapping[str, Any]  # keys and their new values; None removes one

_OBJECTIVES = {
    "pt": "pretrain",
    "ipo": "dpo",
    "rm": "reward",
    "gkd": "distillation",
    "gdpo": "grpo",
}
_LIKE_DPO = ("orpo", "simpo", "cpo")  # these also train on pairs
ONE_NODE = "one node"  # as a shard size
WHOLE_CONTEXT = "the whole context"  # of the model, as a sequence length


class Sharding(NamedTuple):
    zero: int
    optimizer_offload: bool = False
    param_offload: bool = False


@dataclass
class Recipe:
    """One job's keys, with the command that starts it and the files around it."""

    keys: Keys
    launch: Launch
    files: Files
    flags: Mapping[str, Any]  # sixnd's own, which outrank the files
    companions: Mapping[str, Keys]  # given beside it: "accelerate", "deepspeed" and "model"
    notes: list[str] = field(default_factory=list)
    not_modelled: list[Setting] = field(default_factory=list)
    cannot_start: str | None = None  # a rule of the tool's own that the keys break
    edits: Sequence[Edit] = ()  # to be made in each file that is opened
    deepspeed: Keys | None = None  # the DeepSpeed config in use, if it is the user's own

    def nested(self, keys: Keys, name: str, kind: str = "JSON") -> Keys | None:
        """The keys under one that holds a mapping, JSON text or a path. None if there are none."""
        setting = keys.raw(name)
        if isinstance(setting.held, Mapping):
            return Keys.of(setting.held, setting.file, f"{setting.key}.")
        text = (
            setting.held[0]
            if isinstance(setting.held, FlagValues) and setting.held
            else setting.held
        )
        if not isinstance(text, str) or not setting.file:
            return None
        if text.lstrip().startswith("{"):
            return keys_of(File(setting.file, text), "JSON")
        file = self.files.find(text, setting.file)
        if file is None:
            return None
        return keys_of(file, file.kind if file.kind in ("JSON", "YAML") else kind).edited(
            self.edits
        )

    def edited(self, edits: Sequence[Edit]) -> "Recipe":
        """As it would be with these made, and not yet read."""
        new = {
            each.file: File(each.file, "{}") for each in edits if each.file not in self.files.used
        }
        return Recipe(
            self.keys.edited(edits),
            replace(self.launch, options=self.launch.options.edited(edits)),
            replace(self.files, written=self.files.written | new, used=dict(self.files.used)),
            self.flags,
            {role: keys.edited(edits) for role, keys in self.companions.items()},
            edits=edits,
        )

    def size(self, name: str, stated: Setting) -> int:
        """An input that other settings are computed from: its flag, else the files', else 1."""
        return max(1, int(self.flags.get(name) or stated.needed_for(name) or 1))

    def model(self, *names: str) -> Setting:
        """A config.json beside the job or in the model's folder, else the name."""
        if given := self.companions.get("model"):
            return self._config(self.files.used[given.layers[0].file], "model_type")
        named = self.keys.text(*names)
        if named.held is None:
            return named
        if file := self.files.find(f"{named.held}/{CONFIG_FILE}", named.file):
            return self._config(file, named.key)
        if named.unknown and (preset := preset_at(known_end(named.held))):
            return named.means(preset.name)
        return named

    def choice(self, setting: Setting, meanings: Mapping[Any, Any], otherwise: Any) -> Setting:
        """A value that sixnd has no model of is planned as `otherwise`, and listed."""
        if not setting.unknown and setting.held not in (*meanings, None):
            self.not_modelled.append(setting)
        return setting.then(lambda value: meanings.get(value, otherwise))

    def objective(self, setting: Setting) -> Setting:
        """Refuses by name what sixnd does not plan."""
        name = _OBJECTIVES.get(setting.value, setting.value)
        if name in _LIKE_DPO:
            self.notes.append(
                f"{name.upper()} is planned as DPO, which also runs a reference model."
            )
            return setting.means("dpo")
        try:
            return setting.means(INPUTS["objective"].read(name))
        except InputError as error:
            key = (
                setting.key
                if setting.written in (None, ())
                else f"{setting.key} {spelling_of(setting.written)}"
            )
            raise InputError(Message("{}: {}: {}", setting.file, key, error), "files") from None

    def _config(self, file: File, key: str) -> Setting:
        folder = str(PurePosixPath(file.name).parent)
        if file.is_on_disk:
            return Setting(
                folder if file.name.endswith(f"/{CONFIG_FILE}") else file.name, key, file.name
            )
        values = keys_of(file, "JSON").layers[0].values
        return Setting({"_name_or_path": folder, **values}, key, file.name)


@dataclass(frozen=True, kw_only=True)
class Tool:
    name: str  # `read.format`
    title: str
    release: str  # whose defaults these are
    starts: Callable[[Launch], bool]  # by the program alone
    signs: Callable[[Keys], bool]  # by the keys alone
    read: Callable[[Recipe], Settings]
    defaults: Mapping[str, Any]
    not_modelled: Sequence[str] = ()  # keys that change memory or time; * is any text
    # The keys that make a change, by "input=value", or by "input" with ... for the value. "a|b" is
    # whichever name the file has. A size or a switch that one key holds needs no entry.
    edits: Mapping[str, NewKeys] = field(default_factory=dict)
    # What else must change for the tool to start an edited job. None if nothing small would do.
    needs: Callable[[Recipe, Settings], NewKeys | None] = lambda recipe, settings: {}
    shipped: Mapping[str, Sharding] = field(default_factory=dict)  # its own DeepSpeed configs
    fsdp: Callable[[Sharding], NewKeys] | None = None  # the keys for it, in a tool on the Trainer
    has_bare_flags: bool = False  # a switch is on by its presence alone
    uses_omegaconf: bool = False
    follows_references: bool = False


def held(settings: Settings, name: str) -> Any:
    return settings[name].held if name in settings else None


def fixed(value: Any) -> Setting:
    """What a tool always does, so that no key says it."""
    return Setting(value)
