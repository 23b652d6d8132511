import pytest

import history


@pytest.fixture(scope="session")
def url(story_url):
    return story_url("stock-1.8-story")


@pytest.fixture(scope="session")
def past(url):
    with history.connect(url) as past:
        yield past
