import sys
import typing
from unittest.mock import MagicMock

import pytest

from oracles.launchers.starting import FRAMEWORKS


@pytest.fixture(scope="module")
def frameworks():
    """Make the frameworks import on a CPU, in this process."""
    from torch.distributed import pipelining

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DS_ACCELERATOR", "cpu")
        patch.syspath_prepend(FRAMEWORKS)
        patch.setattr(typing, "override", lambda method: method, raising=False)
        for name in ("analyze_pipeline_activation_liveness", "PipelineStageInfo"):
            patch.setattr(pipelining, name, object, raising=False)
        # Only the data loaders use these, and no data is loaded.
        for name in ("renderers", "renderers.base", "renderers.configs"):
            patch.setitem(sys.modules, name, MagicMock())
        yield
