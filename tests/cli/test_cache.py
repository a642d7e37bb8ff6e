from tensolve.cli import main
from tensolve.runtime.disk import DiskCache


def test_show_and_clear(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("TENSOLVE_CACHE_DIR", str(tmp_path))
    for key in "abc":
        DiskCache(tmp_path).write(key, b"content")
    assert main(["cache"]) == 0
    assert f"folder   {tmp_path}\nentries  3\n" in capsys.readouterr().out
    assert main(["cache", "clear"]) == 0
    assert "Removed 3 entries" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())


def test_a_cache_that_was_never_made(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("TENSOLVE_CACHE_DIR", str(tmp_path / "absent"))
    assert main(["cache", "clear"]) == main(["cache", "show"]) == 0
    assert "entries  0" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())


def test_an_unknown_action(capsys):
    assert main(["cache", "burn"]) == 2
    assert "burn" in capsys.readouterr().err
