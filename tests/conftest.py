import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from forestmbr.cli.main import main
from forestmbr.core.jit import _CompileNotice

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# The notice would go to whichever test compiles first. test_jit.py checks it in a fresh process.
_CompileNotice.announced = True


@pytest.fixture(scope="session")
def peer_data():
    """The folder of files that other decoders wrote, with their answers."""
    folder = os.environ.get("FORESTMBR_TEST_DATA")
    if not folder:
        pytest.skip("FORESTMBR_TEST_DATA does not name the folder of other decoders' outputs")
    return Path(folder)


@pytest.fixture
def cli():
    """Runs the command line in this process; the result has stdout, stderr and exit_code."""

    def run(*arguments, stdin=None):
        return CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)

    return run


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Each of torch's devices. ``pytest -k cuda`` runs all the tests that need a GPU."""
    return request.getfixturevalue("cuda") if request.param == "cuda" else request.param


@pytest.fixture
def cuda():
    import torch

    if not torch.cuda.is_available():
        pytest.skip("torch sees no GPU")
    return "cuda"
