import pytest

from study.support.privacy.secrets import redact


@pytest.mark.parametrize(
    "uri",
    [
        "http://me:hush@127.0.0.1/x",
        "http://me:hu/sh@127.0.0.1",
        "me:hush@127.0.0.1:5000",
        "postgresql://127.0.0.1/db?user=me&password=hush",
        "http://127.0.0.1?token=hush&x=1",
    ],
)
def test_credentials_are_blanked_and_the_host_stays(uri):
    shown = redact(f"cannot reach {uri}")
    assert "hu" not in shown
    assert "127.0.0.1" in shown


def test_ordinary_text_stays():
    text = "my.yaml:3: train.lr: see http://127.0.0.1:5000/#/experiments; expected KEY=VALUE"
    assert redact(text) == text
