"""`tensorfill shader --module`. test_browser.py runs what it prints."""

import json

import pytest
from support.textures import PROGRAMS

import tensorfill
from tensorfill import texture
from tensorfill._cli.main import main
from tensorfill._texture.module import module_text


def programs_in(text):
    return json.loads(text.rpartition("const PROGRAMS =")[2].rstrip(";\n"))


def test_the_whole_module(capsys):
    assert main(["shader", "--module"]) == 0
    assert (text := capsys.readouterr().out) == module_text()
    assert list(programs_in(text)) == PROGRAMS


def test_a_module_of_one_shader(capsys):
    assert main(["shader", "fill_dense", "--dialect", "webgl2", "--module"]) == 0
    fragment = texture.shader("fill_dense", dialect="webgl2").fragment
    expected = {"fill_dense": {"from": None, "to": "dense", "webgl2": fragment}}
    assert programs_in(capsys.readouterr().out) == expected


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "or --module"),
        (["fill_dense"], "--dialect"),
        (["--dialect", "webgl1"], "PROGRAM"),
        (["--module", "--dialect", "glsl330"], "for WebGL"),
        (["--module", "--json"], "not allowed"),
    ],
)
def test_bad_arguments(words, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["shader", *words])
    printed = capsys.readouterr()
    assert (printed.out, message in printed.err) == ("", True)


def test_tfjs_name_for_text_is_told_ours():
    with pytest.raises(tensorfill.UnsupportedError, match="'str'"):
        tensorfill.full(2, "a", "string", device="gl")
