import shutil

import pytest

from renalcast.checkpoints.manifest import CaseResult
from renalcast.errors import InvalidCheckpoint
from tests.builders import body
from tests.checkpoint_copies import save_variant
from tests.servers import wait_for

FAILED = (CaseResult(name="the rise", passed=False, findings=()),)


@pytest.fixture
def models(tmp_path):
    return tmp_path / "models"


def version_answering(client, model=None):
    answer = client.post("/v1/forecasts", json=body(model=model))
    assert answer.status_code == 200
    return answer.json()["model"]["version"]


def test_models_are_chosen_by_name_and_version(make_client, checkpoint, models):
    old = save_variant(checkpoint, models / "b")
    site = save_variant(checkpoint, models / "site", name="site")
    new = save_variant(checkpoint, models / "a")
    client = make_client(models=models, no_auth=True)

    assert version_answering(client) == version_answering(client, "kidney") == new.version
    assert version_answering(client, f"kidney@{old.version}") == old.version
    assert version_answering(client, "site") == site.version
    listed = {each["version"]: each["latest"] for each in client.get("/v1/models").json()["models"]}
    assert listed == {old.version: False, site.version: True, new.version: True}
    refusal = client.post("/v1/forecasts", json=body(model="kidney@0")).json()
    assert f"site@{site.version}" in refusal["detail"]


def test_a_swap_drops_no_request(make_client, checkpoint, models):
    old = save_variant(checkpoint, models / "old")
    client = make_client(models=models, no_auth=True, model_poll_s=0.01)
    shutil.rmtree(models / "old")
    assert version_answering(client) == old.version

    new = save_variant(checkpoint, models / "new")

    wait_for(lambda: version_answering(client) == new.version)
    assert len(client.get("/v1/models").json()["models"]) == 1


@pytest.mark.parametrize("fault", ["damaged", "failed cases"])
def test_a_bad_checkpoint_leaves_the_old_one_serving(make_client, checkpoint, models, fault):
    old = save_variant(checkpoint, models / "kidney")
    client = make_client(models=models, no_auth=True, model_poll_s=0.01)

    if fault == "damaged":
        (models / "kidney" / "weights.safetensors").write_bytes(old.weights[:-8])
    else:
        save_variant(checkpoint, models / "kidney", cases=FAILED)

    wait_for(lambda: "rejected_checkpoints_total 0.0" not in client.get("/metrics").text)
    assert version_answering(client) == old.version


def test_failed_bedside_cases_stop_the_start_unless_allowed(make_client, checkpoint, models):
    failed = save_variant(checkpoint, models, cases=FAILED)
    with pytest.raises(InvalidCheckpoint, match=r"the rise.*--allow-failed-cases"):
        make_client(models=models)
    client = make_client(models=models, no_auth=True, allow_failed_cases=True)
    assert version_answering(client) == failed.version
