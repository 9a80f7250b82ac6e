import pytest


@pytest.fixture(scope="module", params=[False, True], ids=["unchecked", "checked"], autouse=True)
def bounds(request):
    """Run every test with the kernels that users get, and with those that check each access."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("etl.kernels.calling.CHECK_BOUNDS", request.param)
        yield
