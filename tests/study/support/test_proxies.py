import pytest

from study.support import proxies


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY", "all_proxy"])
def test_loopback_is_spared_and_other_hosts_get_advice(monkeypatch, variable):
    monkeypatch.setenv(variable, "http://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "mine.test")
    assert proxies.is_proxied("http://127.0.0.1:8265")
    proxies.exempt_loopback()
    for direct in ("http://127.0.0.1:8265", "http://localhost", "http://mine.test", "sqlite:///x"):
        assert proxies.advice(direct) == ""
    assert "add head.test to no_proxy" in proxies.advice("http://head.test:8265")
