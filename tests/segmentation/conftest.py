import pytest

from tests.segmentation.files import write_backbone
from tests.train.conftest import force_cpu  # noqa: F401


@pytest.fixture(scope="session")
def backbone_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("backbone")
    write_backbone(directory)
    return directory
