from hypothesis import settings


def pytest_configure(config):
    if not config.getoption("--hypothesis-profile") and not settings().derandomize:
        settings.load_profile("dev")
