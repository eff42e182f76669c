import pytest

from agentkit.encoders import runtime


@pytest.fixture(params=[runtime.OpenVino, runtime.OnnxRuntime])
def each_runtime(request, monkeypatch):
    """Both run on any processor, whichever is the faster there."""
    monkeypatch.setattr(runtime, "best_runtime", lambda _: request.param)
    return request.param
