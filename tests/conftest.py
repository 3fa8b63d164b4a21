import gc
import socket

import pytest
import torch


def pytest_collection():
    """Keep the garbage collector from searching the libraries and the tests, now or later."""
    gc.disable()


def pytest_collection_finish():
    gc.freeze()
    gc.enable()


@pytest.fixture(autouse=True)
def _same_random_state():
    """A test that forgets a seed still gives one answer, whichever tests ran before it."""
    torch.default_generator.manual_seed(0)


@pytest.fixture(autouse=True, scope="session")
def _no_network():
    """Fail a test that would reach another machine: its outcome would depend on the network."""
    resolve = socket.getaddrinfo

    def only_local(host, *args, **kwargs):
        if host not in (None, "localhost", "127.0.0.1", "::1"):
            pytest.fail(f"A test tried to reach {host}.")
        return resolve(host, *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", only_local)
        yield
