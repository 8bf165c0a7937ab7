"""The config of a repository on the Hugging Face Hub: no weights and no code."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from sixnd.architecture.adapter_config import ADAPTER_FILE
from sixnd.architecture.config import CONFIG_FILE
from sixnd.errors import InputError
from sixnd.files import read_mapping

HUB_ID = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)


class HubError(InputError):
    """Its message ends the sentence "the Hugging Face Hub ..."."""


@cache
def download_config(repository: str) -> dict[str, Any]:
    """The model's config, or the adapter's where the repository holds only an adapter."""
    from huggingface_hub import errors, hf_hub_download
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    disable_progress_bars()
    reasons = {
        errors.GatedRepoError: "keeps it gated: accept its licence and set HF_TOKEN",
        errors.RepositoryNotFoundError: "has no such public model",
        errors.LocalEntryNotFoundError: "cannot be reached, or refused",
        errors.HFValidationError: "allows no such id",
    }
    for file in (CONFIG_FILE, ADAPTER_FILE):
        try:
            path = hf_hub_download(repository, file)
        except Exception as error:  # the client's errors share no base with its HTTP library's
            reason = next((why for kind, why in reasons.items() if isinstance(error, kind)), None)
            if reason or not isinstance(error, errors.EntryNotFoundError):
                raise HubError(reason or f"did not send it ({type(error).__name__})") from None
        else:
            return read_mapping(Path(path))
    raise HubError(f"has no {CONFIG_FILE} for it")
