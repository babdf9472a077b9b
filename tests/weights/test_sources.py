"""Downloads, against a server on loopback."""

import hashlib
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import huggingface_hub
import pytest
import torch
from huggingface_hub.errors import EntryNotFoundError
from serving import saved

import mmmeta
from mmmeta.models.backbones.variants import BACKBONES
from mmmeta.weights import downloading, sources
from mmmeta.weights.catalogue import PUBLISHED, UNPUBLISHED

OF_MMSEG = r"fpn_poolformer_\w\d\d"


def test_a_published_name_downloads_once(server, monkeypatch):
    source = mmmeta.PoolFormer()
    server.files["/file"] = saved(source.state_dict())
    moved = replace(PUBLISHED["poolformer_s12"], url=f"{server.url}/release")
    monkeypatch.setitem(PUBLISHED, "poolformer_s12", moved)
    for _ in range(2):
        model = mmmeta.PoolFormer(init_cfg=dict(type="Pretrained", checkpoint="poolformer_s12"))
        model.init_weights()
        assert torch.equal(model.stem.conv.weight, source.stem.conv.weight)
    assert server.requests == ["/release", "/file"]


def test_urls_that_end_alike_do_not_share_a_cache_entry(server):
    for value in (1, 2):
        server.files[f"/{value}/model.pth"] = saved(dict(value=torch.tensor(value)))
        assert torch.load(sources.locate(f"{server.url}/{value}/model.pth"))["value"] == value


@pytest.mark.parametrize("path", ["/cut", "/page", "/absent"])
def test_a_failed_download_names_the_flag_and_caches_nothing(server, path):
    server.files.update({"/cut": saved(dict(weight=torch.ones(999))), "/page": b"<html>Sign in</html>"})
    with pytest.raises(mmmeta.UserError, match=r"(?s)could not download.*--weights"):
        sources.locate(server.url + path)
    assert list(sources.cache_folder().iterdir()) == []


@pytest.mark.parametrize("resumes", [False, True])
def test_a_download_that_breaks_is_tried_again_from_where_it_stopped(server, resumes):
    body = server.files["/model.pth"] = saved(dict(weight=torch.rand(999)))
    vars(server).update(breaks=2, resumes=resumes)
    assert sources.locate(f"{server.url}/model.pth").read_bytes() == body
    assert server.sent == len(body) + (0 if resumes else 200)


def test_a_download_from_google_drive_is_tried_again(drive):
    body = drive.files["/1GKx4jbxdO4ClagPXXt7CoomrV4pOpqul"] = saved(dict(weight=torch.rand(999)))
    vars(drive).update(breaks=1, resumes=True)
    assert sources.locate("retinanet_poolformer_s12").read_bytes() == body


def test_eight_at_once_make_one_download(server):
    server.files["/model.pth"], server.delay = saved(dict(weight=torch.ones(9))), 0.2
    with ThreadPoolExecutor(8) as pool:
        paths = set(pool.map(sources.locate, [f"{server.url}/model.pth"] * 8))
    assert len(paths) == len(server.requests) == 1


def test_a_silent_server_times_out(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloading, "TIMEOUT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(mmmeta.UserError, match="timed out"):
        sources.locate(f"http://127.0.0.1:{silent.getsockname()[1]}/model.pth")


def test_unknown_and_unpublished_names():
    assert set(BACKBONES) - set(PUBLISHED) == set(UNPUBLISHED)
    assert {row.backbone for row in PUBLISHED.values()} <= set(BACKBONES)
    with pytest.raises(mmmeta.UserError, match=r"no weights for shiftvit_base.*--weights"):
        sources.locate("shiftvit_base")
    with pytest.raises(mmmeta.UserError, match="Did you mean poolformer_s12"):
        sources.locate("poolformer-s12")


def test_the_catalogues_addresses_are_those_that_timm_and_mmseg_list():
    import mmseg
    import timm

    index = (Path(mmseg.__file__).parent / ".mim/configs/poolformer/metafile.yaml").read_text()
    for name, row in PUBLISHED.items():
        assert not name.startswith("timm/") or timm.get_pretrained_cfg(name.removeprefix("timm/"))
        assert not re.fullmatch(OF_MMSEG, name) or row.url in index
    # mmseg's index has other scores than those with ResizeToMultiple, which is how our configs test.
    scores = [row.score.split()[0] for name, row in PUBLISHED.items() if re.fullmatch(OF_MMSEG, name)]
    assert scores == ["37.07", "40.36", "41.81", "42.35", "42.76"]


def test_hub_ids_go_through_the_hubs_client_and_mistyped_paths_do_not(monkeypatch):
    asked = []

    def download(hub_id, name):
        asked.append((hub_id, name))
        if name != "pytorch_model.bin" or hub_id != "sail/poolformer_s12":
            raise EntryNotFoundError("404")
        return "cached.bin"

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert (
        sources.locate("sail/poolformer_s12")
        == sources.locate("hf://sail/poolformer_s12")
        == Path("cached.bin")
    )
    with pytest.raises(mmmeta.UserError, match=r"(?s)hub did not supply.*--weights"):
        sources.locate("nobody/nothing")
    asked.clear()
    with pytest.raises(mmmeta.UserError, match="neither a file"):
        sources.locate("wieghts/mine.pth")
    assert not asked


def test_a_second_publishers_copy_is_fetched_once_when_the_first_address_fails(server, monkeypatch):
    server.files["/copy"] = saved(dict(value=torch.tensor(2)))
    addresses = dict(url=f"{server.url}/absent", copies=(f"{server.url}/gone", f"{server.url}/copy"))
    monkeypatch.setitem(PUBLISHED, "poolformer_s12", replace(PUBLISHED["poolformer_s12"], **addresses))
    for _ in range(2):
        assert torch.load(sources.locate("poolformer_s12"))["value"] == 2
    assert server.requests == ["/absent", "/gone", "/copy"]


def test_each_copy_is_of_the_same_backbone():
    by_address = {row.url: row for row in PUBLISHED.values()}
    assert len(by_address) == len(PUBLISHED) and len(PUBLISHED["poolformer_s12"].copies) == 3
    for row in PUBLISHED.values():
        for copy in row.copies:
            is_mirrored = copy.partition(".ai/")[2] == row.url.partition(".com/")[2] != ""
            assert is_mirrored or by_address[copy].backbone == row.backbone


def test_a_file_must_have_the_digest_in_its_name(server):
    body = saved(dict(value=torch.tensor(1)))
    right = hashlib.sha256(body).hexdigest()[:8]
    server.files.update(
        {f"/model-{ending}.pth": body for ending in (right, "0badc0de", "20220414", "00160000")}
    )
    with pytest.raises(mmmeta.UserError, match=f"starts with {right}, and its name says 0badc0de"):
        sources.locate(f"{server.url}/model-0badc0de.pth")
    assert list(sources.cache_folder().iterdir()) == []
    for ending in (right, "20220414", "00160000"):
        assert sources.locate(f"{server.url}/model-{ending}.pth").read_bytes() == body


@pytest.mark.parametrize("reply", [None, b"<html>Quota exceeded</html>"])
def test_a_failure_on_google_drive_names_the_page_and_the_place_for_the_file(drive, reply):
    file_id = "1GKx4jbxdO4ClagPXXt7CoomrV4pOpqul"
    drive.files.update({f"/{file_id}": reply} if reply else {})
    with pytest.raises(mmmeta.UserError) as caught:
        sources.locate("retinanet_poolformer_s12")
    page, place = re.search(
        r"Open (\S+) in a browser, and save the file as (\S+)\. ", str(caught.value)
    ).groups()
    assert page == f"https://drive.google.com/file/d/{file_id}" and drive.requests == [f"/{file_id}"]
    Path(place).write_bytes(b"by hand")
    assert sources.locate("retinanet_poolformer_s12").read_bytes() == b"by hand"
