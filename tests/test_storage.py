import numpy as np
import pytest
import xarray as xr

from selective_eval.core import storage
from selective_eval.core.messages import InputError
from selective_eval.core.storage import Saved, read_saved, write_saved


@pytest.fixture
def saved():
    rates = xr.Dataset(
        {"rate": (("policy", "draw"), np.random.default_rng(0).random((2, 500)))},
        coords={"policy": ["a/b", "é"]},
    )
    flags = xr.Dataset({"accepted": ("case", np.array([True, False]))})
    return Saved("example", {"fits/one/posterior": rates, "log": flags}, {"seed": None, "ok": True})


def test_a_result_comes_back_whole(saved, tmp_path):
    loaded = read_saved(write_saved(tmp_path / "result.nc", saved))
    assert (loaded.kind, loaded.metadata) == (saved.kind, saved.metadata)
    assert loaded.groups.keys() == saved.groups.keys()
    for name, data in saved.groups.items():
        xr.testing.assert_identical(loaded.groups[name], data)


def test_a_truncated_file_is_named(saved, tmp_path):
    path = write_saved(tmp_path / "result.nc", saved)
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(InputError, match="cut short"):
        read_saved(path)


def test_a_foreign_file_is_named(saved, tmp_path):
    saved.groups["log"].to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    with pytest.raises(InputError, match="did not write it"):
        read_saved(tmp_path / "other.nc")


def test_a_newer_format_asks_for_an_upgrade(saved, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", storage.FORMAT_VERSION + 1)
        write_saved(tmp_path / "result.nc", saved)
    with pytest.raises(InputError, match="Upgrade"):
        read_saved(tmp_path / "result.nc")
