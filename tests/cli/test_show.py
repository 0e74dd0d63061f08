"""`madpca show`."""

import json
import re
import shlex
import subprocess
import sys

import numpy as np
import oracle
import pytest
from processes import environment
from support import SCHEMA

import madpca


def test_bars_and_loadings(lab):
    x, names = oracle.correlated(80, 4), ["</script><b>x", "[red]a.b", ":smile:", "\x1b[2Jx"]
    lab.table("t", x, names)
    lab.db.fit("[b]m", "t", n_components=3)
    printed, expected = lab.shell("show", "[b]m"), oracle.pca(x)
    shares = expected.eigenvalues / expected.eigenvalues.sum()
    assert printed.startswith("[b]m: PCA of")
    assert f"Components to reach 90%: {(shares.cumsum() < 0.9).sum() + 1}\n" in printed
    rows = [line.split() for line in printed.splitlines() if line.startswith("PC")]
    assert [row[2] for row in rows] == [f"{share:.1%}" for share in shares[:3]]
    assert [len(row[4]) for row in rows] == pytest.approx(30 * shares[:3] / shares[0], abs=1)
    assert "\x1b" not in printed
    for name, loadings in zip([*names[:3], r"\x1b[2Jx"], expected.components[:3].T, strict=True):
        assert [name, *(f"{value:.3f}" for value in loadings)] in map(str.split, printed.splitlines())


def test_a_wide_model_fits_a_screen(lab):
    x = oracle.correlated(150, 70)
    lab.table("t", x, as_array=True)
    lab.db.fit("m", "t")
    lines = lab.shell("show", "m").splitlines()
    assert len(lines) < 45
    assert max(map(len, lines)) <= 80
    assert any(line.startswith(f"x[{np.abs(oracle.pca(x).components[0]).argmax() + 1}]") for line in lines)


def test_groups_are_listed_with_a_way_to_see_one(lab):
    x = oracle.correlated(250, 2)
    lab.table("t", x, g=("text", [f"it's {i:02}" for i in range(50)] * 5))
    lab.db.fit("m", "t", group_by="g")
    printed = lab.shell("show", "m")
    assert "50 groups" in printed
    assert "... and 10 more" in printed
    one = lab.shell("show", "m", *shlex.split(re.search("--group-key.*", printed)[0]))
    assert "Group: g = it's 00" in one
    assert f"{oracle.pca(x[::50]).eigenvalues[0]:.5g}" in one
    with pytest.raises(madpca.InputError, match="must be a JSON object"):
        lab.shell("show", "m", "--group-key", "g=1")


def test_json_has_every_digit_of_every_feature(lab):
    x = oracle.correlated(120, 20)
    lab.table("t", x, g=("integer", [1, 2] * 60))
    lab.db.fit("m", "t", group_by="g", scale=True, n_components=8)
    document = json.loads(lab.shell("show", "m", "--json"))
    assert (document["model"], document["options"]["scale"]) == ("m", True)
    assert [group["group_key"] for group in document["groups"]] == [{"g": 1}, {"g": 2}]
    for group, rows in zip(document["groups"], (x[::2], x[1::2]), strict=True):
        expected = oracle.pca(rows, scale=True)
        np.testing.assert_allclose(group["components"], expected.components[:8], atol=1e-9)
        np.testing.assert_allclose(group["eigenvalues"], expected.eigenvalues)
        np.testing.assert_allclose(group["scale"], rows.std(axis=0, ddof=1))
        assert group["components_to_threshold"] == (expected.eigenvalues.cumsum() < 18).sum() + 1


def test_what_the_model_does_not_know(lab):
    lab.table("t", oracle.correlated(50, 3))
    lab.db.fit("m", "t", n_components=1)
    lab.run("UPDATE madpca._fits SET n = 'NaN', eigenvalues[2:3] = '{NaN, NaN}', std_dev = '{NaN, NaN, NaN}'")
    assert "Components to reach 90%: more than 1" in lab.shell("show", "m")
    (group,) = json.loads(lab.shell("show", "m", "--json"))["groups"]
    assert (len(group["eigenvalues"]), group["std_dev"]) == (1, [None] * 3)
    assert (group["n"], group["components_to_threshold"]) == (None, None)


def test_an_ascii_terminal(lab):
    lab.table("t", oracle.correlated(50, 3))
    lab.db.fit("m", "t")
    command = [sys.executable, "-m", "madpca", "show", "m", "--dsn", lab.dsn, "--schema", SCHEMA]
    assert b"#" * 30 in subprocess.check_output(command, env=environment(PYTHONIOENCODING="ascii"))
