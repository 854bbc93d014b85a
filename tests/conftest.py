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


def pytest_addoption(parser):
    parser.addoption(
        "--gpu",
        choices=["cuda", "mps", "stand-in-cuda", "stand-in-mps"],
        help="run only the tests that need a GPU, on this one",
    )


def pytest_configure(config):
    kind = config.getoption("gpu") or ""
    if kind.startswith("stand-in"):
        from forestmbr.core.devices import WITH_64_BITS
        from tests import stand_in

        if kind.endswith("cuda"):
            stand_in.has_float64 = True
            WITH_64_BITS.add(stand_in.NAME)


def pytest_collection_modifyitems(config, items):
    def needs_a_gpu(item):
        given = item.callspec.params if hasattr(item, "callspec") else {}
        return "gpu" in item.fixturenames or given.get("device") == "gpu"

    wanted = config.getoption("gpu") is not None
    config.hook.pytest_deselected(items=[item for item in items if needs_a_gpu(item) != wanted])
    items[:] = [item for item in items if needs_a_gpu(item) == wanted]


@pytest.fixture(scope="session")
def gpu(pytestconfig):
    """The name of the device that ``--gpu`` chose."""
    kind = pytestconfig.getoption("gpu")
    return "standin" if kind.startswith("stand-in") else kind


@pytest.fixture
def stand_in(gpu):
    """The module of the stand-in device, with its count of transfers at zero."""
    if gpu != "standin":
        pytest.skip("only the stand-in device can show this")
    from tests import stand_in

    stand_in.transfers.clear()
    return stand_in


@pytest.fixture(scope="session", params=["cpu", "gpu"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "gpu" else request.param
