from pathlib import Path

import yaml

SERVICES = yaml.safe_load(Path(__file__).parents[1].joinpath("compose.yaml").read_text())["services"]


def test_one_service_builds_our_image_and_none_pulls_it():
    """Two builds of one tag can collide, and a registry's image of that name would be a stranger's."""
    ours = {name: service for name, service in SERVICES.items() if service["image"] == "deputize"}

    assert [name for name, service in SERVICES.items() if "build" in service] == ["api"]
    assert {name: service["pull_policy"] for name, service in ours.items()} == {"api": "build", "worker": "never"}
